defaults: [any, _self_]
id: LunarLanderContinuous-v3
