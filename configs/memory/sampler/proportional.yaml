_target_: relive.memory.Proportional
alpha: 0.6 # 0 is uniform; 1 is in proportion to the TD error
beta: 0.4 # how much of the bias the weights correct at first
beta_steps: ${schedule_steps} # when beta reaches 1
epsilon: 1.0e-6 # added to each error, so that nothing is never replayed
