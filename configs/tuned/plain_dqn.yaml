defaults: [plain, _self_]
agent:
  epsilon_hold: 1
