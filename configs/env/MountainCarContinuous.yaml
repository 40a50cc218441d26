defaults: [any, _self_]
id: MountainCarContinuous-v0
