defaults: [any, _self_]
id: Ant-v5
kwargs: { include_cfrc_ext_in_observation: false } # no contact forces, as in Ant-v4
