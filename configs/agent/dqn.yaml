_target_: relive.agents.DQN
engine: auto # auto, fused or torch
hidden: [64, 64]
scale_obs: false # map each bounded observation to -1..1
gamma: 0.99
loss: mse # or huber, which suits rewards of about 1 but mutes rare large ones, such as Taxi's
lr: 0.001
lr_final: 5.0e-5 # null: constant
lr_steps: ${schedule_steps}
max_grad_norm: 10 # null: no clipping
tau: 1.0 # how far the target network moves towards the online one each time
target_every: 100 # steps between those moves; 0: after every update
double: true
dueling: false
epsilon: 1.0
epsilon_final: 0.1
epsilon_steps: 50000
epsilon_hold: 1 # steps for which a random action is held, on average
