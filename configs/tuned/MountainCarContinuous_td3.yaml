# @package _global_
defaults: [MountainCarContinuous_ddpg]
