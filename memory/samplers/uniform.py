"""Every transition is as likely as any other (Lin 1992; Mnih et al. 2015)."""

import numpy as np

from ...common.compiled import kernel
from ..parts import Sampler


class Uniform(Sampler):
    """Without replacement, a batch has no repeats, and is short if the memory holds too few."""

    def __init__(self, replacement: bool = False) -> None:
        if not isinstance(replacement, bool):
            raise ValueError(f"replacement must be true or false, not {replacement!r}")
        self.replacement = replacement

    def sample(self, count: int) -> tuple[np.ndarray, None]:
        size = self.table.size
        if self.replacement:
            return _scale(self.rng.random(count), size), None
        return _shuffled_head(self.rng.random(min(count, size)), size), None


@kernel
def _scale(draws: np.ndarray, size: int) -> np.ndarray:
    slots = np.empty(len(draws), np.int64)
    for i in range(len(draws)):
        slots[i] = draws[i] * size
    return slots


@kernel
def _shuffled_head(draws: np.ndarray, size: int) -> np.ndarray:
    """The first steps of a Fisher-Yates shuffle of `range(size)`, without making that list.

    The few entries past the head that get swapped are kept in a hash table.
    """
    count = len(draws)
    head = np.arange(count)
    mask = 1
    while mask + 1 < 2 * count:
        mask = 2 * mask + 1
    moved = np.zeros((mask + 1, 2), np.int64)  # Rows of (position, entry); position 0 is unused.
    for i in range(count):
        other = i + int(draws[i] * (size - i))
        if other < count:
            head[i], head[other] = head[other], head[i]
            continue
        at = other & mask
        while moved[at, 0] != 0 and moved[at, 0] != other:
            at = (at + 1) & mask
        entry = moved[at, 1] if moved[at, 0] else other
        moved[at, 0], moved[at, 1], head[i] = other, head[i], entry
    return head
