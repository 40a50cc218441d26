defaults: [locomotion_td3, _self_]
steps: 250000
schedule_steps: 250000
agent:
  gamma: 0.995 # as for SAC
