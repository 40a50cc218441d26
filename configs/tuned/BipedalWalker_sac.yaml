defaults: [locomotion_sac, _self_]
steps: 400000
agent:
  ou_theta: 0.2 # with independent noise, it can stand still for the whole run
