# Prioritized replay: large TD errors are replayed more.
defaults:
  - storage: full
  - sampler: proportional
  - retention: fifo
  - _self_

capacity: 100000
