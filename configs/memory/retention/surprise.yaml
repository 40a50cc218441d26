_target_: relive.memory.Surprise
