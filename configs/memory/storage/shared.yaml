_target_: relive.memory.SharedStorage
frames: ${env.frames}
