defaults: [plain, _self_]
steps: 60000
train_every: 2
n_step: 1
eval: { episodes: 100 }
agent:
  lr: 0.001
  lr_final: 1.0e-5
  epsilon_final: 0.1
  epsilon_steps: 20000
  target_every: 250
