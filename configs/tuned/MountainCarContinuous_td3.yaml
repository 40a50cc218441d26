defaults: [MountainCarContinuous_ddpg]
