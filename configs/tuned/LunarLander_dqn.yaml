defaults: [plain, _self_]
steps: 200000
train_every: 2
n_step: 3
memory: { capacity: 50000 }
log: { every: 1000 }
eval: { every: 20000 }
agent:
  hidden: [128, 128]
  gamma: 0.995
  lr: 0.002
  lr_final: 1.0e-5
  target_every: 200
  double: false
  epsilon_final: 0.05
  epsilon_steps: 15000
  loss: huber
