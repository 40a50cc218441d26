"""Watching over a run: metrics, the console, evaluation and saving on time, and signals."""
