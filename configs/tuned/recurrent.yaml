# What agent.recurrent=true gets, in place of its environment's preset.
warmup: 1000
batch_size: 256 # 8 sequences
train_every: 4
n_step: 3
agent:
  hidden: [64, 64]
  lr: 0.002
  weight_decay: 0.5 # No two histories are alike, so the networks could learn noise by heart.
  tau: 0.01
  target_every: 0
