# @package _global_
defaults: [HalfCheetah_ddpg]
