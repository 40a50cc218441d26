defaults: [any, _self_]
id: Hopper-v5
