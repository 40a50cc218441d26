# A small network that sees only what moves. Games without a preset get Atari_dqn.yaml.
defaults: [Atari_dqn, _self_]
steps: 900000
warmup: 5000
n_step: 5
memory: { capacity: 200000 }
eval: { every: 100000, episodes: 3 }
checkpoint: { every: 100000 }
agent:
  convolutions: [[32, 6, 6], [32, 4, 2]]
  hidden: [256]
  layer_norm: true
  normalize_obs: true
  subtract_background: true
  lr: 5.0e-4
  lr_final: 5.0e-5
  double: false
  target_every: 1000
  epsilon_steps: 30000
