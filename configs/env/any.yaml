# What an environment with no preset gets. Each preset builds on this.
id: ??? # a Gymnasium id, module:Id-v0, module:Class or module:function
kwargs: {} # for its constructor: +env.kwargs.size=9
wrappers: [] # each a module:Class, or {_target_: module:Class, option: value}
time_limit: null # steps in an episode; by default the registered limit
flatten: false # turn a Dict or Tuple observation into one vector
float64: true # keep float64 observations exact; false stores them as float32, in half the RAM
action_mask: auto # obey the environment's action masks; true: even if the first reset gives none; false: ignore them
ignore_late_masks: false # ignore masks that the first reset did not give, instead of refusing the run
max_failures: 0 # this many exceptions or non-finite values only end their episodes
stack: 1 # show the agent this many of the last observations
frames: 1 # how many frames each observation stacks, for shared storage; env.stack sets it
