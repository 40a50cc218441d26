# What every Atari id gets: the preprocessing of Mnih et al. 2015. The id decides on sticky actions.
defaults: [any, _self_]
kwargs: { frameskip: 1 }
wrappers:
  - gymnasium.wrappers.AtariPreprocessing
  - { _target_: gymnasium.wrappers.FrameStackObservation, stack_size: 4 }
time_limit: 108000 # frames, which is half an hour
frames: 4
