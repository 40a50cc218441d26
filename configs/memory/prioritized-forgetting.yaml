# Rewarded transitions are kept for longer.
defaults:
  - storage: full
  - sampler: with-replacement
  - retention: reward
  - _self_

capacity: 100000
