"""Experience in other tools' formats: Minari datasets, and .npz files with D4RL's keys."""
