_target_: relive.agents.SAC
engine: auto # auto, fused or torch
hidden: [128, 128]
layer_norm: true # LayerNorm in each hidden layer
actor_layer_norm: false # false: only in the critics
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
weight_decay: 0.05 # as in AdamW
max_grad_norm: 10 # null: no clipping
tau: 0.005 # how far the target networks move towards the online ones each time
target_every: 0 # steps between those moves; 0: after every update of the critics
twin: true # two critics
bootstrap: auto # from their min or their mean; auto: the mean until an episode has terminated
actor_maximizes: mean # of the two critics: min or mean
actor_delay: 2 # updates of the critics for each of the actor
temperature: 0.1 # the first worth of entropy, in normalized rewards
learn_temperature: true
target_entropy: -0.5 # for each dimension of the action
ou_theta: auto # the share that the noise forgets a step; auto: [1,0.2,0.03] up to 4 actions, else 1
suggests: # unless a preset or the user says otherwise
  batch_size: auto
  n_step: auto
  warmup: ${share_of:${schedule_steps},0.05,1000,10000}
