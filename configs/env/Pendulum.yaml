defaults: [any, _self_]
id: Pendulum-v1
