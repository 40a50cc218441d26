"""A run's folder, its checkpoints and its policy files."""
