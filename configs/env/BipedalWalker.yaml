defaults: [any, _self_]
id: BipedalWalker-v3
