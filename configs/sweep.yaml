# What Hydra's launchers see of a sweep. Each run's settings are already in its folder.
defaults:
  - _self_
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

run: null # the folder of the run that a job trains

hydra:
  output_subdir: null
  sweep: { subdir: . }
