defaults: [any, _self_]
id: MinAtar/Breakout-v1
