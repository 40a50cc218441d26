defaults: [Atari_dqn, _self_]
n_step: 3
agent:
  lr: 6.25e-5
