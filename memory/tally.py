"""Running totals of what a memory replays and forgets, from which its diagnostics are read."""

from typing import Any

import numpy as np

from ..common.compiled import kernel

TOTALS = ("replayed", "replayed_age", "forgotten", "forgotten_age", "forgotten_replays", "unseen")
"""Since the memory was made. `unseen` counts the forgotten that were never replayed."""
REPLAYED, REPLAYED_AGE, FORGOTTEN, FORGOTTEN_AGE, FORGOTTEN_REPLAYS, UNSEEN = range(len(TOTALS))
NEGATIVE, ZERO, POSITIVE = range(len(TOTALS), len(TOTALS) + 3)
"""How many transitions are held now, by the sign of their reward."""


def new_tally() -> np.ndarray:
    return np.zeros(POSITIVE + 1)


@kernel
def count_forgotten(tally: np.ndarray, age: int, replays: Any) -> None:
    tally[FORGOTTEN] += 1
    tally[FORGOTTEN_AGE] += age
    tally[FORGOTTEN_REPLAYS] += replays
    tally[UNSEEN] += replays == 0


@kernel
def count_held(tally: np.ndarray, reward: Any, change: float) -> None:
    tally[ZERO + (reward > 0) - (reward < 0)] += change
