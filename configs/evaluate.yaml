run: latest # a run folder or a checkpoint
checkpoint: last # last, best, or the step of a kept checkpoint
episodes: 100
seed: 0 # chooses the episodes; none of them was seen in training
render: false # show the policy in a window
video: false # write the first episode to evaluation.mp4
