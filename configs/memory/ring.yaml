# Uniform replay in about half the RAM.
defaults:
  - storage: shared
  - sampler: with-replacement
  - retention: fifo
  - _self_

capacity: auto # steps, within a quarter of the RAM, but at least 100,000
