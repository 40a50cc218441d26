defaults: [locomotion_td3, _self_]
steps: 400000
