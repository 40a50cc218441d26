"""Independent random streams from one seed."""

from enum import IntEnum

import numpy as np


class Use(IntEnum):
    AGENT = 0
    MEMORY = 1
    TRAINING_EPISODE = 2
    VALIDATION_EPISODE = 3
    """Evaluation during training, which chooses the best policy."""
    TEST_EPISODE = 4
    MODEL = 5
    SEARCH = 6


def derive(seed: int, use: Use, *indices: int) -> int:
    """A seed for one use. It is a pure function, so there is no state to save."""
    state = np.random.SeedSequence(seed, spawn_key=(use, *indices)).generate_state(1)
    return int(state[0]) >> 1  # Some simulators take only a signed 32-bit seed.
