# @package _global_
steps: 20000
schedule_steps: 20000
eval: { every: 2000 }
checkpoint: { every: 10000 }
agent:
  gamma: 0.98
