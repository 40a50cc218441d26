defaults: [any, _self_]
id: MinAtar/SpaceInvaders-v1
