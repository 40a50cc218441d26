defaults: [any, _self_]
id: MountainCar-v0
