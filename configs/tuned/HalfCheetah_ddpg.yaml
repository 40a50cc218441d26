# Settings that are common for MuJoCo. They have not been tuned.
defaults: [plain_ddpg, _self_]
steps: 1000000
warmup: 10000
batch_size: 256
memory: { capacity: 1000000 }
log: { every: 1000 }
eval: { every: 25000 }
agent:
  hidden: [256, 256]
  lr: 3.0e-4
