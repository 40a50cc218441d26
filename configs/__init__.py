"""The YAML files that Hydra composes into a run's settings."""
