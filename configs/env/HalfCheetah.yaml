defaults: [any, _self_]
id: HalfCheetah-v5
