defaults: [plain, _self_]
steps: 100000
batch_size: 128
train_every: 2
n_step: 3
memory: { capacity: 50000 }
eval: { every: 10000 }
agent:
  hidden: [128, 128]
  gamma: 0.995
  lr: 0.003
  lr_final: 1.0e-5
  double: false
  epsilon_final: 0.15
  epsilon_steps: 10000
  target_every: 250
