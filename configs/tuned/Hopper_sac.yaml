defaults: [locomotion_sac, _self_]
steps: 250000
schedule_steps: 250000
