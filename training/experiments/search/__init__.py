"""Tuning with Optuna: `train.py -m search.trials=40`."""
