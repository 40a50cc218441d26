"""The two parts that users write for themselves: samplers and retention rules."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from .rows import pieces
from .state import State
from .table import Table


class Part:
    """A strategy that reads `self.table` and draws from `self.rng`. Every hook is optional.

    A part's attributes are saved and restored with the memory, so it resumes exactly with no code
    of its own. Those that can be worked out from the table are better named in `derived`.
    """

    table: Table
    rng: np.random.Generator
    derived: ClassVar[tuple[str, ...]] = ()

    def reset(self) -> None:
        """Set up for an empty table: when the memory is made, and when it is cleared."""

    def added(self, slot: int) -> None:
        """A newcomer was put in `slot`."""

    def updated(self, slots: np.ndarray) -> None:
        """The TD errors in `slots` have changed. A slot may be listed more than once."""

    def rebuild(self) -> None:
        """After loading: recompute the `derived` attributes, and check the others."""
        if self.derived:
            for slots in pieces(self.table.size):
                self.updated(slots)

    @property
    def nbytes(self) -> int:
        held = (value for name, value in vars(self).items() if name != "table")
        return sum(getattr(value, "nbytes", 0) for value in held)

    def state(self) -> State:
        unsaved = {"table", "rng", *self.derived}
        return {name: value for name, value in vars(self).items() if name not in unsaved}

    def restore(self, state: State) -> None:
        for name, value in state.items():
            if name in {"table", "rng", *self.derived} or callable(getattr(self, name, None)):
                raise ValueError(f"{name} is no part of the state of {type(self).__name__}")
            vars(self)[name] = value
        self.rebuild()


class Sampler(Part, ABC):
    """Decides what is replayed."""

    @abstractmethod
    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray | None]:
        """`count` slots below `table.size`, and their importance weights (None for all 1)."""

    def anneal(self, step: int) -> None:
        """Training has reached environment step `step`."""


class Retention(Part, ABC):
    """Decides what is forgotten."""

    @abstractmethod
    def victim(self) -> int | None:
        """The memory is full: the slot to overwrite, or None to turn the newcomer away."""
