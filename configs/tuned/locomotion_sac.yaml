defaults: [locomotion, _self_]
agent:
  weight_decay: 0.0
  max_grad_norm: null
  bootstrap: min
  ou_theta: 1.0
