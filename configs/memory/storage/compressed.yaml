defaults: [shared, _self_]
_target_: relive.memory.CompressedStorage
