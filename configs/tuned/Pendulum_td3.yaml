defaults: [plain_ddpg, _self_]
steps: 20000
batch_size: 128
checkpoint: { every: 10000 }
agent:
  lr: 0.005
  lr_final: 2.0e-5
  tau: 0.02
  sigma: 0.2
  smoothing: 0.05
