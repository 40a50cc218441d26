# Prioritized replay: large TD errors are replayed more.
defaults:
  - storage: full
  - sampler: proportional
  - retention: fifo
  - _self_

capacity: auto # steps, within a quarter of the RAM, but at least 100,000
