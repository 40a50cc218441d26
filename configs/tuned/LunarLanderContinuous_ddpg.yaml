# @package _global_
defaults: [LunarLanderContinuous_td3]
