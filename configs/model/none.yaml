# @package _global_
model: null
