_target_: relive.memory.FullStorage
