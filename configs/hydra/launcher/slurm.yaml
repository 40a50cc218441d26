# One Slurm job for each run. Change a value with hydra.launcher.partition=short, and so on.
defaults: [submitit_slurm, _self_]
partition: null # null: the cluster's default
account: null
cpus_per_task: 1
mem_gb: 4
timeout_min: 60
signal_delay_s: 120 # how long before the time limit a run is told to save
max_num_timeout: 1000 # how often a run may be requeued for lack of time
array_parallelism: 256 # jobs at once
additional_parameters: { requeue: true } # also after pre-emption, whatever the cluster's default
