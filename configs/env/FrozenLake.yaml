defaults: [any, _self_]
id: FrozenLake-v1
