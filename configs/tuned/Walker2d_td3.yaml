defaults: [locomotion_td3, _self_]
steps: 400000
schedule_steps: 400000
