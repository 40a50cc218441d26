defaults: [any, _self_]
id: Acrobot-v1
