defaults: [locomotion_sac, _self_]
steps: 400000
schedule_steps: 400000
agent:
  gamma: 0.98
