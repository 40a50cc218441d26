defaults: [uniform, _self_]
replacement: true
