# Uniform replay, with no repeats in a batch.
defaults:
  - storage: full
  - sampler: uniform
  - retention: fifo
  - _self_

capacity: auto # steps, within a quarter of the RAM, but at least 100,000
