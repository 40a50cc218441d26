defaults: [minatar]
