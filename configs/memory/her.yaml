# Hindsight replay, for environments with goals: steps are replayed with goals that were reached.
defaults:
  - storage: full
  - sampler: with-replacement
  - retention: fifo
  - _self_

capacity: auto # steps, within a quarter of the RAM, but at least 100,000
hindsight:
  strategy: future # a later outcome of the same episode; or final, its last
  share: 0.8 # of each batch that is relabelled
  info: [] # the numbers in a step's info that compute_reward and compute_terminated read
