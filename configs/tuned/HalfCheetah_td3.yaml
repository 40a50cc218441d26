defaults: [HalfCheetah_ddpg]
