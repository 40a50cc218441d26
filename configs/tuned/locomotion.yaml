# What the presets of SAC and TD3 for MuJoCo and BipedalWalker share. With small networks and batches,
# and an update on every second step, a step is far cheaper than with the usual 256×256 networks.
warmup: 5000
num_envs: 2
batch_size: 128
train_every: 2
n_step: 3
memory: { capacity: 1000000 }
log: { every: 2000 }
eval: { every: 50000, episodes: 5 }
agent:
  hidden: [128, 128]
  layer_norm: false # with it, Hopper and Walker2d reach an early plateau
  heavy_tails: false
