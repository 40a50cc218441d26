# For env=Pendulum: first on the Earth, then on Mars, then on the Moon.
defaults: [none, _self_]
domains:
  variants:
    earth: { kwargs: { g: 9.8 } }
    mars: { kwargs: { g: 3.7 } }
    moon: { kwargs: { g: 1.6 } }
  every: 6000
  label: true # no single observation shows the gravity
steps: 36000
schedule_steps: 100000 # so that it can still learn, and forget, on the Moon
memory: { capacity: 18000 }
