defaults: [locomotion, _self_]
agent:
  noise: gaussian
  sigma: 0.3
  sigma_final: 0.1
  sigma_steps: ${schedule_steps}
