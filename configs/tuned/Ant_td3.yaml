defaults: [locomotion_td3, _self_]
steps: 400000
warmup: 10000
n_step: 1
agent:
  hidden: [256, 256]
  lr: 5.0e-4
  layer_norm: true
  sigma: 0.2
