# Under -m, search.trials=40 turns a sweep into a search.
search:
  trials: null # how many settings Optuna tries
  prune: true # stop a trial early if its evaluations are poor
  finalists: 3 # the best trials, which are run again
  seeds: 3 # fresh seeds for each of those
  parallel: null # trials at once, if the launcher allows; null: a quarter of them
