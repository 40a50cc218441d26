# @package _global_
steps: 50000
schedule_steps: 50000
