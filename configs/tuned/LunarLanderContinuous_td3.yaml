# @package _global_
steps: 300000
schedule_steps: 300000
warmup: 10000
train_every: 3
n_step: 3
memory: { capacity: 200000 }
log: { every: 1000 }
eval: { every: 20000 }
agent:
  hidden: [128, 128]
  lr_final: 2.0e-5
  tau: 0.01
  sigma: 0.3
  sigma_final: 0.1
