steps: 200000
