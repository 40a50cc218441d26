"""The two parts that users write for themselves: samplers and retention rules."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from ..common.state import State
from .fields import FLOAT32, INT64
from .storage import Storage
from .table import Table, pieces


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
        """A new transition was put in `slot`. After an interrupt this may be called again."""

    def updated(self, slots: np.ndarray) -> None:
        """The TD errors in `slots` have changed. A slot may be listed more than once."""

    def curves(self) -> dict[str, float]:
        """Numbers to log, by name. This must change nothing that sampling or eviction reads."""
        return {}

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

    def priorities(self, slots: np.ndarray) -> np.ndarray | None:
        """For diagnostics: how likely each is to be drawn, in any unit. None if all are alike."""
        return None

    def anneal(self, step: int) -> None:
        """Training has reached environment step `step`."""


class Retention(Part, ABC):
    """Decides what a full memory evicts."""

    @abstractmethod
    def victim(self) -> int | None:
        """The memory is full: the slot to overwrite, or None to reject the new transition."""

    def bias_weights(self, slots: np.ndarray) -> np.ndarray | None:
        """Importance weights that undo the rule's bias, to multiply the sampler's. None for 1."""
        return None

    def anneal(self, step: int, last_step: float) -> None:
        """Training has reached `step`. It ends at `last_step`, which is infinite if unknown."""


def checked_draw(sampler: Sampler, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Slots and weights. A sampler may be anyone's code, and kernels trust what they are given."""
    drawn, weight = sampler.sample(count)
    slots = np.asarray(drawn)
    if slots.ndim != 1 or slots.dtype.kind not in "iu" or not len(slots):
        raise ValueError(f"{type(sampler).__name__} must return a vector of slots")
    weights = np.empty(len(slots), FLOAT32)
    if weight is None:
        weights.fill(1)
    else:
        weights[...] = weight
    return slots if slots.dtype is INT64 else slots.astype(INT64), weights


def check_unused(part: Any, base: type) -> Any:
    if not isinstance(part, base):
        raise ValueError(f"expected an instance of {base.__name__}, not {part!r}")
    if hasattr(part, "field" if base is Storage else "table"):
        raise ValueError(f"this {type(part).__name__} belongs to another memory: make a new one")
    return part
