"""Many runs at once: sweeps, hyperparameter searches, and comparisons of their results."""
