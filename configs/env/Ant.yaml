defaults: [any, _self_]
id: Ant-v5
