defaults: [LunarLanderContinuous_td3]
