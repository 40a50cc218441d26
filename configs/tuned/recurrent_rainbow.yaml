# Rainbow's own keys, beside those of every recurrent agent.
defaults: [recurrent, _self_]
agent:
  noisy: false # with noisy layers, it learns to remember far more slowly
