"""The plain way to hold observations."""

from typing import Any

import numpy as np

from ..chunks import fill
from ..field import Field
from ..rows import as_bytes, take_pairs
from ..state import State
from .base import Storage


class FullStorage(Storage):
    """Every transition has its own copy of both observations, side by side: the quickest."""

    def slot_bytes(self, field: Field) -> int:
        return 2 * field.nbytes

    def allocate(self, capacity: int, field: Field) -> None:
        self.field = field
        self.pairs = np.zeros((capacity, 2, *field.shape), field.dtype)

    def write(self, slot: int, previous: int, obs: Any, next_obs: Any) -> None:
        self.pairs[slot, 0] = obs
        self.pairs[slot, 1] = next_obs

    def read(self, first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        obs, next_obs = take_pairs(as_bytes(self.pairs, self.field.nbytes), first, last)
        return self.field.from_bytes(obs), self.field.from_bytes(next_obs)

    @property
    def nbytes(self) -> int:
        return self.pairs.nbytes

    def state(self, size: int) -> State:
        return {"pairs": self.pairs[:size]}

    def restore(self, state: State, size: int) -> None:
        fill(self.pairs[:size], state["pairs"], self.field)

    def read_saved(self, state: State, slots: np.ndarray, field: Field) -> np.ndarray:
        return np.asarray(state["pairs"].take(slots))
