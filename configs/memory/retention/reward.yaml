# The chance to be spared for another lap, by the sign of the reward.
_target_: relive.memory.RewardRetention
positive: 0.7
negative: 0.4
zero: 0.0
# Weight samples so that lucky outcomes count no more than they occur: true, false, or fade it in.
correct_bias: fade
fade_steps: ${schedule_steps} # or the whole run, if that is shorter
