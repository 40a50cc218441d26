"""The plain way to hold observations."""

from typing import Any

import numpy as np

from ...common.chunks import fill
from ...common.state import State
from ..field import Field
from ..rows import Column
from .base import Storage


class FullStorage(Storage):
    """Every transition has its own copy of both observations, in its own row: the quickest."""

    def row_bytes(self, field: Field) -> int:
        return 2 * field.nbytes

    def allocate(self, field: Field, rows: np.ndarray, start: int) -> None:
        self.field = field
        self.pairs = Column(rows, start, field.dtype, (2, *field.shape))
        self.obs = Column(rows, start, field.dtype, field.shape)
        self.next_obs = Column(rows, start + field.nbytes, field.dtype, field.shape)

    def write(self, slot: int, previous: int, obs: Any, next_obs: Any) -> None:
        self.obs.values[slot] = obs
        self.next_obs.values[slot] = next_obs

    def decode(self, cells: np.ndarray) -> np.ndarray:
        return self.field.from_bytes(cells)

    def state(self, size: int) -> State:
        return {"pairs": self.pairs.values[:size]}

    def restore(self, state: State, size: int) -> None:
        fill(self.pairs.values[:size], state["pairs"], self.field.verify)

    def read_saved(self, state: State, slots: np.ndarray, field: Field) -> np.ndarray:
        return np.asarray(state["pairs"].take(slots))
