# Uniform replay in about half the RAM.
defaults:
  - storage: shared
  - sampler: with-replacement
  - retention: fifo
  - _self_

capacity: 100000
