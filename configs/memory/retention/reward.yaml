# The chance to be spared for another lap, by the sign of the reward.
_target_: relive.memory.RewardRetention
positive: 0.7
negative: 0.4
zero: 0.0
correct_bias: false # weight samples so that lucky outcomes count no more than they occur
