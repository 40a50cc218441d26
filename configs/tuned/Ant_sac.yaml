defaults: [locomotion_sac, _self_]
steps: 600000
warmup: 10000
n_step: 1
agent:
  hidden: [256, 256] # with 128×128, it levels off near 3,300
  lr: 5.0e-4
  layer_norm: true
  actor_layer_norm: true
  temperature: 0.02
  target_entropy: -1.0
