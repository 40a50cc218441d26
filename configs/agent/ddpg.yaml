_target_: relive.agents.DDPG
engine: auto # auto, fused or torch
hidden: [64, 64]
scale_obs: false # map each bounded observation to -1..1
gamma: 0.99
loss: mse # huber or mse
lr: 0.001
lr_final: null # null: constant
lr_steps: ${schedule_steps}
max_grad_norm: null # null: no clipping
tau: 0.005 # how far the target networks move towards the online ones each time
target_every: 0 # steps between those moves; 0: after every update of the actor
noise: gaussian # gaussian or ou (Ornstein-Uhlenbeck)
ou_theta: 0.15 # the share of its value that OU noise forgets each step
sigma: 0.1 # the noise's standard deviation, in halves of each action's range
sigma_final: null # null: constant
sigma_steps: ${schedule_steps}
twin: false # two critics, and the lower target
smoothing: 0.0 # the standard deviation of noise on the target's action
smoothing_clip: 0.5
actor_delay: 1 # updates of the critic for each of the actor
