defaults: [plain, _self_]
steps: 120000
train_every: 2
n_step: 3
memory: { capacity: 30000 }
eval: { every: 10000 }
agent:
  scale_obs: true # the velocity is under 0.07
  lr: 0.002
  lr_final: 1.0e-5
  epsilon_final: 0.02
  epsilon_steps: 30000
  epsilon_hold: 20 # dithering rarely reaches the flag
  target_every: 250
