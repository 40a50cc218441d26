defaults: [locomotion_td3, _self_]
steps: 400000
warmup: 10000
n_step: 1
env:
  kwargs: { include_cfrc_ext_in_observation: false } # no contact forces, as in Ant-v4
agent:
  hidden: [256, 256]
  lr: 5.0e-4
  layer_norm: true
  sigma: 0.2
