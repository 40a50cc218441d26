loss: huber # what makes the missing weights harmless
