defaults: [locomotion_sac, _self_]
steps: 250000
agent:
  gamma: 0.995 # at 0.99, it trades falling for speed
