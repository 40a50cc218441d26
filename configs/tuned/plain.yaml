# The presets were tuned for plain networks, on their environments' own units.
agent:
  layer_norm: false
  heavy_tails: false
  normalize_obs: false
  normalize_reward: false
  suggests: null
