defaults: [dqn, _self_]
_target_: relive.agents.Rainbow
hidden: [64, 64]
clip_double: false
advantage_learning: 0.0
epsilon_hold: 1
quantiles: 16 # of each return's distribution; 1: only its mean
noisy: true # explore by learned noise in the weights
dueling: true
loss: huber
suggests: { memory: per, batch_size: 64, train_every: 2, n_step: auto }
