defaults: [plain_ddpg, _self_]
steps: 20000
checkpoint: { every: 10000 }
agent:
  gamma: 0.98
  lr: 0.002
  lr_final: 2.0e-5
