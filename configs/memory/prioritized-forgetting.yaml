# Rewarded transitions are kept for longer.
defaults:
  - storage: full
  - sampler: with-replacement
  - retention: reward
  - _self_

capacity: auto # steps, within a quarter of the RAM, but at least 100,000
