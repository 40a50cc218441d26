# DQN's own keys, beside those of every recurrent agent.
defaults: [recurrent, _self_]
agent:
  clip_double: false
  advantage_learning: 0.0
  epsilon_hold: 1
