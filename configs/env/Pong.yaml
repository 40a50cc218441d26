defaults: [Atari, _self_]
id: ALE/Pong-v5
