# What the SAC presets for MuJoCo and BipedalWalker share. Small networks and batches, and an update
# on every second step, make a step far cheaper than the usual 256×256 networks do.
warmup: 5000
num_envs: 2
batch_size: 128
memory: { capacity: 1000000 }
log: { every: 2000 }
eval: { every: 25000, episodes: 5 }
agent:
  hidden: [128, 128]
  layer_norm: false
  actor_maximizes: mean
  temperature: 0.1
  target_entropy: -0.5
  ou_theta: 1.0
  suggests: { train_every: 2 }
