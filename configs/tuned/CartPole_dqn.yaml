# Small, plain networks on the task's own units, which solve it in seconds.
steps: 50000
schedule_steps: 50000
batch_size: 128
train_every: 2
n_step: 3
checkpoint: { every: 25000 }
agent:
  hidden: [64, 64]
  layer_norm: false
  heavy_tails: false
  normalize_obs: false
  normalize_reward: false
  clip_double: false
  advantage_learning: 0.0
  epsilon_hold: 1
  gamma: 0.995
  lr: 0.003
  lr_final: 1.0e-5
  target_every: 100
  epsilon_final: 0.1
  epsilon_steps: 10000
