run: latest # a run, a checkpoint, a saved memory, or a folder of runs to compare
trust: false # run the code that someone else's run names

# Scoring a policy
checkpoint: last # last, best, or the step of a kept checkpoint
episodes: 100
max_steps: null # cuts episodes that have no time limit; by default the run's eval.max_steps
time_limit: null # cuts every episode; by default the run's eval.time_limit
max_failures: null # failed episodes that are replaced by others; by default the run's env.max_failures
seed: 0 # chooses the episodes' seeds, which training did not use
env: null # score on another environment; +env.kwargs.NAME=VALUE changes an argument
controller: null # module:Class or module:function, which plays the same episodes
num_envs: 1 # play the episodes in this many processes
trace: false # write the first episode to trace.csv and trace.png
render: false # show the policy in a window
video: false # write the first episode to evaluation.mp4

# Comparing runs
baseline: null # what other runs are held against, such as memory=ring; by default the plainest
target: null # a return: also report the steps that it takes to reach it
references: null # a YAML file of TASK: [LOW, HIGH], the scores that count as 0 and 1 over tasks

# Looking at the buffer instead
buffer: false # describe the buffer, with a figure
export: null # write the buffer to NAME.npz or minari:NAME-v0, or the policy to NAME.onnx
memory: null # which buffer, of a run that has several; by default all
