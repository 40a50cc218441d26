defaults: [plain_ddpg, _self_]
steps: 300000
warmup: 10000
train_every: 3
n_step: 10 # with short returns it often learns to hover instead of landing
memory: { capacity: 200000 }
log: { every: 1000 }
eval: { every: 20000 }
agent:
  hidden: [128, 128]
  gamma: 0.995
  lr: 7.0e-4
  lr_final: 2.0e-5
  tau: 0.01
  noise: ou
  sigma: 0.3
  sigma_final: 0.1
