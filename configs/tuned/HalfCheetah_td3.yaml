defaults: [locomotion_td3, _self_]
steps: 500000
warmup: 10000
n_step: 1
