defaults: [ddpg, _self_]
_target_: relive.agents.TD3
twin: true
smoothing: 0.2
actor_delay: 2
