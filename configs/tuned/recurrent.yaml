# What agent.recurrent=true gets, in place of its environment's preset.
warmup: 1000
batch_size: 256
train_every: 4
n_step: 3
agent:
  hidden: [64, 64]
  lr: 0.002
  tau: 0.02
  target_every: 0
