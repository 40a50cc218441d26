"""A run's settings. `merge.py` puts them together, and nothing here opens an environment."""
