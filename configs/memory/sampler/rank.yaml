_target_: relive.memory.Rank
alpha: 0.7
beta: 0.5
beta_steps: ${schedule_steps}
resort: 0.1 # sort again when the changes number this share of the size
