defaults: [locomotion_td3, _self_]
steps: 250000
agent:
  noise: ou # with Gaussian noise, it can settle for one leap
