defaults: [locomotion_sac, _self_]
steps: 700000
