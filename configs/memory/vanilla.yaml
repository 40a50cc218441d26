# Uniform replay, with no repeats in a batch.
defaults:
  - storage: full
  - sampler: uniform
  - retention: fifo
  - _self_

capacity: 100000
