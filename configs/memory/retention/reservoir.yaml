_target_: relive.memory.Reservoir
