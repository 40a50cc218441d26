# What offline=true gets, in place of its environment's preset. An agent takes the keys that it has.
agents: { continuous: td3, discrete: dqn }

offline:
  steps: 20000
  warmup: 0
  train_every: 1
  batch_size: 128
  n_step: auto
  constraint: { reach: 1.5 } # more can lead to states that the logs do not have
  agent:
    hidden: [64, 64]
    layer_norm: true
    actor_layer_norm: false
    heavy_tails: true
    gamma: 0.99
    lr: 0.002
    actor_lr: null
    lr_final: 1.0e-5
    weight_decay: 0.0
    max_grad_norm: null
    tau: 0.02
    target_every: 0
    bootstrap: min
    temperature: 0.01

# On top of those, for a run that takes an offline one online with load_agent= and load_buffer=.
online:
  steps: 100000
  warmup: 1000
  load_buffer_share: 0.5
  constraint: { fade_steps: 10000 }
  agent:
    lr: 0.0005
    lr_final: 1.0e-4
    noise: gaussian
    sigma: 0.15
    sigma_final: 0.1
    epsilon: 0.05
    epsilon_final: 0.05
    epsilon_hold: 1
