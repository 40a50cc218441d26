defaults: [plain, _self_]
steps: 50000
batch_size: 128
train_every: 2
n_step: 3
checkpoint: { every: 25000 }
agent:
  gamma: 0.995
  lr: 0.003
  lr_final: 1.0e-5
  target_every: 100
  epsilon_final: 0.1
  epsilon_steps: 10000
