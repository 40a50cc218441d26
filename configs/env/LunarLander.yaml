defaults: [any, _self_]
id: LunarLander-v3
