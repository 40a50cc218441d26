model:
  share: 0.9 # of each batch that is imagined
  capacity: 10000 # imagined transitions held
  every: 100 # steps between rounds, each a fit and then rollouts
  updates: 200 # gradient steps in a fit
  lr: 0.01
  members: 4 # networks in the ensemble
  hidden: [64, 64]
  rollouts: 500 # in a round
  horizon: 4 # steps in a rollout
  epsilon: 0.3 # the share of random actions in rollouts
env:
  flatten: true # the model predicts one vector
warmup: 200
updates_per_train: 10 # imagined experience helps only if the agent learns from more of it
