defaults: [ddpg, _self_]
twin: true
smoothing: 0.2
actor_delay: 2
