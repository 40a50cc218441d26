_target_: relive.agents.DDPG
engine: auto # auto, fused or torch
hidden: [64, 64]
layer_norm: true # LayerNorm in each hidden layer
actor_layer_norm: true # false: only in the critics
network: null # module:Class, made as Class(inputs, outputs), in place of those layers
recurrent: false # remember the episode so far with a GRU; true takes tuned/recurrent.yaml as its preset
state_size: 64 # of that GRU
sequence_length: 32 # consecutive steps that it learns from; batch_size counts steps
burn_in: 8 # steps before those, which only build up its state
convolutions: null # for images, a [filters, size, stride] for each; null: by the image's size
channels: auto # an image's axis of channels: first, last, shorter (of those two), or auto
normalize_obs: true # by running statistics, so that units do not matter
subtract_background: false # with normalize_obs: take each pixel's distance from its mean
normalize_reward: true
heavy_tails: true # rare huge rewards, and a constant added to all, do not drown the others
scale_obs: false # without normalize_obs: map each bounded observation to -1..1
convolve_stacks: true # take a stack of colour frames, with four axes, for an image
gamma: 0.99
loss: mse # huber or mse
lr: 0.001
actor_lr: null # null: the same as the critics' lr
lr_final: 1.0e-4 # null: constant
lr_steps: ${schedule_steps}
weight_decay: 0.0 # as in AdamW
max_grad_norm: null # null: no clipping
tau: 0.005 # how far the target networks move towards the online ones each time
target_every: 0 # steps between those moves; 0: after every update of the actor
noise: ou # gaussian or ou (Ornstein-Uhlenbeck)
ou_theta: 0.1 # the share of its value that OU noise forgets each step
sigma: 0.5 # the noise's standard deviation, in halves of each action's range
sigma_final: 0.1 # null: constant
sigma_steps: ${share_of:${schedule_steps},0.3}
twin: false # two critics, and the lower target
smoothing: 0.0 # the standard deviation of noise on the target's action
smoothing_clip: 0.5
actor_delay: 1 # updates of the critic for each of the actor
suggests: { n_step: auto } # unless a preset or the user says otherwise
