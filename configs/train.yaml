# Later entries win. training/settings/merge.py adds a user's file and the command line to them.
# Every period counts environment steps.
defaults:
  - _self_
  - env: any
  - agent: dqn
  - memory: vanilla
  # These may set any key. A "@package" header would say so too, but a byte-order mark hides one.
  - optional tuned@_global_: null # <env>_<agent> or else <env>, where such a file exists
  - domains@_global_: none
  - model@_global_: none

steps: 100000 # environment steps in all
# An agent's file may suggest its own warmup, batch_size, train_every and n_step.
warmup: 1000 # steps of random actions before learning starts
seed: 0
num_envs: 1 # copies of the environment, stepped together
subprocesses: false # run each copy in a process of its own
remote: null # the address of a Ray cluster, on which each copy then runs as an actor
overlap: auto # learn from earlier steps while the copies take the next; auto: if num_envs is above 1

batch_size: 64
train_every: 1 # steps between rounds of updates
updates_per_train: 1 # updates in a round
n_step: 1 # rewards summed in a TD target, or auto
reward_clip: null # clip each sampled reward to plus or minus this; buffers and logs stay raw
schedule_steps: ${steps} # the length of the schedules; a resumed run keeps its own

priorities:
  # A new transition's priority: max (the largest held), error (its own TD error), or auto, which is
  # error if fewer than 4 samples are replayed for each step.
  newcomer: auto
  recompute: false # measure TD errors again after the gradient step

log:
  every: 200
  diagnostics_every: 1000 # of the replay memory; 0: never
  hook: null # module:function, which is called with a step and a dict of its curves
eval:
  every: auto # 5000, or less often where evaluation would take more steps than training; 0: at the end
  episodes: 10 # 0: no evaluation
  max_steps: 10000 # cuts evaluation episodes where the environment has no time limit
  time_limit: null # cuts every evaluation episode at this many steps
  kwargs: {} # override env.kwargs in evaluations: later data, say, or the hardest level
  share_env: false # evaluate in the training instance, whose episode is then truncated
  stop_at: null # finish when an evaluation scores this much
checkpoint:
  every: 50000 # 0: only at the end
  keep: 4
  minutes: 10 # also save when this long has passed since the last checkpoint; 0: never

device: cpu # where torch runs: cpu, cuda, cuda:1, mps
threads: 1
render: false # show the first environment while it trains

label: null # the method's name in comparisons; in a sweep over files, by default the file's
config: null # a YAML file of settings, which the command line beats
out: null # the run's folder; by default a new one under outputs/
resume: null # a run folder, latest, or a checkpoint to branch from
load_agent: null # a run or checkpoint whose weights this run starts from
load_buffer: null # a run, checkpoint, saved memory, .csv, .parquet, .npz, .hdf5 or minari:ID to start from
load_buffer_share: 0 # above 0, that data is kept apart for good, as this share of each batch
load_buffer_ordered: false # true: each row of that file is the step after the one before
load_buffer_timeout: 0 # seconds to wait for that run's first checkpoint
trust: false # run the code that someone else's run names

offline: false # learn from load_buffer alone, with the values in offline.yaml; steps counts updates
constraint:
  reach: null # how far the policy may go from the logged actions; 0: a copy; null: no constraint
  fade_steps: null # online, the steps within which the constraint vanishes
columns: # the names of load_buffer's columns or arrays
  observation: null # a list
  action: null # a list
  reward: null
  episode: null
  time: null
  terminated: null
  truncated: null
  next_observation: null # a list; by default the next row's observation
  discrete: null # whether the actions are choices, where no environment says so
