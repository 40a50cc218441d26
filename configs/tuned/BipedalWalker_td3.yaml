defaults: [locomotion_td3, _self_]
steps: 300000
agent:
  layer_norm: true
  noise: ou # with Gaussian noise, it stands still for most of the run
  ou_theta: 0.2
  sigma: 0.5
