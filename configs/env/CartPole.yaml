defaults: [any, _self_]
id: CartPole-v1
