_target_: relive.agents.DQN
engine: auto # auto, fused or torch
hidden: [128, 128]
layer_norm: true # LayerNorm in each hidden layer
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
loss: mse # or huber, which suits rewards of about 1 but mutes rare large ones, such as Taxi's
lr: 0.001
lr_final: 5.0e-5 # null: constant
lr_steps: ${schedule_steps}
weight_decay: 0.0 # as in AdamW
max_grad_norm: 10 # null: no clipping
tau: 1.0 # how far the target network moves towards the online one each time
target_every: 250 # steps between those moves; 0: after every update
double: true
clip_double: ${agent.double} # take the lower of the online and the target network's values
advantage_learning: 0.9 # widens the gap between the best action's value and the others'
dueling: false
dueling_streams: 2 # 1: the value shares the advantages' last hidden layer
epsilon: 1.0
epsilon_final: 0.05
epsilon_steps: ${share_of:${schedule_steps},0.2}
epsilon_hold: 3 # steps for which a random action is held, on average
suggests: { batch_size: auto, train_every: 4, n_step: auto } # unless a preset or the user says otherwise
