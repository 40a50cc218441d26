defaults: [locomotion, _self_]
agent:
  actor_maximizes: mean
  temperature: 0.1
  target_entropy: -0.5
  ou_theta: 1.0
