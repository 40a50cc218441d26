# What the presets of DQN and Rainbow for MinAtar's games share.
steps: 200000
memory: { capacity: 100000 }
warmup: 2000
num_envs: 8
batch_size: 64
train_every: 8
n_step: 3
eval: { every: 25000, time_limit: 5000 }
agent:
  hidden: [128]
  target_every: 1000
  epsilon_final: 0.01
  epsilon_steps: 50000
  heavy_tails: false
  clip_double: false
  advantage_learning: 0.0
  epsilon_hold: 1
