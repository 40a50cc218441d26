# Plain networks on the task's own units, which solve it in seconds.
steps: 20000
schedule_steps: 20000
n_step: 1
checkpoint: { every: 10000 }
agent:
  layer_norm: false
  heavy_tails: false
  normalize_obs: false
  normalize_reward: false
  gamma: 0.98
  lr: 0.002
  lr_final: 2.0e-5
  noise: gaussian
  ou_theta: 0.15
  sigma: 0.1
  sigma_final: null
  sigma_steps: ${schedule_steps}
