defaults: [Atari_dqn, _self_]
agent:
  lr: 6.25e-5
  suggests: { memory: per, n_step: 3 }
