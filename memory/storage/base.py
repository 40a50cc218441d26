"""What a memory asks of its storage."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ...common.state import State
from ..field import Field
from ..rows import Column


class Storage(ABC):
    """Keeps two columns of the table, with the observations or with what leads to them.

    An observation is an array of `field.dtype` and `field.shape`. A Dict or a Tuple comes as one
    vector of bytes, so a storage works with those without knowing of them.
    """

    field: Field
    obs: Column
    next_obs: Column

    @abstractmethod
    def row_bytes(self, field: Field) -> int:
        """How much of each row of the table it needs."""

    def other_bytes(self, field: Field) -> int:
        """The least that it will need elsewhere, for each slot."""
        return 0

    @abstractmethod
    def allocate(self, field: Field, rows: np.ndarray, start: int) -> None:
        """Set up, empty. Its share of the table's `rows` begins at byte `start`."""

    def check_room(self) -> None:  # noqa: B027
        """Raise if it cannot go on taking steps. Nothing has been changed for the next one yet."""

    @abstractmethod
    def write(self, slot: int, previous: int, obs: Any, next_obs: Any) -> None:
        """Replace what `slot` holds. `previous` is the slot of the step before, or NONE."""

    @abstractmethod
    def decode(self, cells: np.ndarray) -> np.ndarray:
        """The observations that these copied bytes of `obs` or `next_obs` stand for."""

    def decode_both(self, obs: np.ndarray, next_obs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`decode` of each. They have much in common, which a storage may make use of."""
        return self.decode(obs), self.decode(next_obs)

    def read(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.decode_both(self.obs.bytes[slots], self.next_obs.bytes[slots])

    @property
    def nbytes(self) -> int:
        """The RAM that it holds outside the table."""
        return 0

    @abstractmethod
    def state(self, size: int) -> State:
        """The options, and the contents of the first `size` slots."""

    @abstractmethod
    def restore(self, state: State, size: int) -> None: ...

    @abstractmethod
    def read_saved(self, state: State, slots: np.ndarray, field: Field) -> np.ndarray:
        """(n, 2, ...): both observations of `slots`, straight from a saved state's files."""
