defaults: [lap/agent@_global_.agent, _self_]
_target_: relive.memory.LAP
alpha: 0.4
