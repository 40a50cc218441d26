defaults: [dqn, _self_]
_target_: relive.agents.Rainbow
quantiles: 16 # of each return's distribution; 1: only its mean
noisy: true # explore by learned noise in the weights
dueling: true
loss: huber
suggests: { memory: per }
