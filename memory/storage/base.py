"""What a memory asks of its storage."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ..field import Field
from ..state import State


class Storage(ABC):
    """Holds each slot's observation and next observation."""

    field: Field

    @abstractmethod
    def slot_bytes(self, field: Field) -> int:
        """The least RAM that a slot will take."""

    @abstractmethod
    def allocate(self, capacity: int, field: Field) -> None:
        """Set up, empty."""

    @abstractmethod
    def write(self, slot: int, previous: int, obs: Any, next_obs: Any) -> None:
        """Replace what `slot` holds. `previous` is the slot of the step before, or NONE."""

    @abstractmethod
    def read(self, first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Copies of the observations in slots `first` and the next observations in slots `last`."""

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @abstractmethod
    def state(self, size: int) -> State:
        """The options, and the contents of the first `size` slots."""

    @abstractmethod
    def restore(self, state: State, size: int) -> None: ...

    @abstractmethod
    def read_saved(self, state: State, slots: np.ndarray, field: Field) -> np.ndarray:
        """(n, 2, ...): both observations of `slots`, straight from a saved state's files."""
