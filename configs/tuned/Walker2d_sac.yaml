defaults: [locomotion_sac, _self_]
steps: 700000
schedule_steps: 700000
