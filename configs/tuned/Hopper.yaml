steps: 300000
