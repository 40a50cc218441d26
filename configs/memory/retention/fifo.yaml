_target_: relive.memory.Fifo
