domains:
  variants: {} # by name; each may set id, kwargs, wrappers and time_limit, and has the rest of env
  every: 0 # steps in each, one after another; 0: together, by turns of an episode
  memory: separate # separate (memory.capacity is divided among them) or shared
  label: false # append the domain, one-hot, to each observation
