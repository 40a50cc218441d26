# One critic and one-step returns suit a robot whose episodes never end in a fall.
defaults: [locomotion_sac, _self_]
steps: 1000000
warmup: 10000
n_step: 1
agent:
  twin: false
  temperature: 1.0
  target_entropy: -1.0
