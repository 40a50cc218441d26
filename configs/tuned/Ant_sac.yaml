defaults: [locomotion_sac, _self_]
steps: 900000
schedule_steps: 900000
warmup: 10000
env:
  kwargs: { include_cfrc_ext_in_observation: false } # no contact forces, as in Ant-v4
agent:
  layer_norm: true
  temperature: 0.02
  target_entropy: -1.0
  suggests: { n_step: 1 }
