# What every Atari id gets: the preprocessing of Mnih et al. 2015. The id decides on sticky actions.
defaults: [any, _self_]
kwargs: { frameskip: 1 }
wrappers: [gymnasium.wrappers.AtariPreprocessing]
time_limit: 108000 # frames, which is half an hour
stack: 4
