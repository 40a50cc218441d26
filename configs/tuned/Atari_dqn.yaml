defaults:
  - _self_
  - override /memory/storage: shared
steps: 10000000
warmup: 20000
batch_size: 32
train_every: 4
n_step: 1
reward_clip: 1
log: { every: 2000 }
eval: { every: 250000, time_limit: 4500 } # five minutes of play
checkpoint: { every: 250000 }
agent:
  hidden: [512]
  layer_norm: false
  heavy_tails: false
  normalize_obs: false
  normalize_reward: false
  clip_double: false
  advantage_learning: 0.0
  epsilon_hold: 1
  lr: 1.0e-4
  lr_final: null
  target_every: 4000
  epsilon_final: 0.01
  epsilon_steps: 1000000
  loss: huber
