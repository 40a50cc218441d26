# What agent.recurrent=true gets, in place of its environment's preset.
warmup: 1000
batch_size: 256 # 8 sequences
train_every: 4
n_step: 3
agent:
  hidden: [64, 64]
  lr: 0.001
  lr_final: 1.0e-5
  weight_decay: 0.1
  tau: 0.01
  target_every: 0
