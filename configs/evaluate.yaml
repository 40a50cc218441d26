run: latest # a run folder or a checkpoint
checkpoint: last # last, best, or the step of a kept checkpoint
episodes: 100
max_steps: null # cuts episodes that have no time limit; by default the run's eval.max_steps
seed: 0 # chooses the episodes; none of them was seen in training
render: false # show the policy in a window
video: false # write the first episode to evaluation.mp4
