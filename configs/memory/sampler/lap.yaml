# @package _global_
memory:
  sampler:
    _target_: relive.memory.LAP
    alpha: 0.4
agent:
  loss: huber # what makes the missing weights harmless
