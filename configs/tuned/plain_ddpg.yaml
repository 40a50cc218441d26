defaults: [plain, _self_]
agent:
  lr_final: null
  noise: gaussian
  ou_theta: 0.15
  sigma: 0.1
  sigma_final: null
  sigma_steps: ${schedule_steps}
