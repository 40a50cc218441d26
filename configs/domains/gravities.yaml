# For env=Pendulum: first on the Earth, then on Mars, then on the Moon.
defaults: [none, _self_]
variants:
  earth: { kwargs: { g: 9.8 } }
  mars: { kwargs: { g: 3.7 } }
  moon: { kwargs: { g: 1.6 } }
every: 7000
label: true # no single observation shows the gravity
