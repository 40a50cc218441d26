_target_: relive.memory.Uniform
replacement: false
