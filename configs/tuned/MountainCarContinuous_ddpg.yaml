defaults: [plain_ddpg, _self_]
steps: 60000
train_every: 2
n_step: 5
eval: { every: 10000 }
agent:
  scale_obs: true # the velocity is under 0.07
  gamma: 0.995
  lr_final: 1.0e-5
  tau: 0.01
  noise: ou # dithering rarely reaches the flag
  ou_theta: 0.03
  sigma: 0.8
  sigma_final: 0.1
