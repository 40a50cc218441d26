"""What a memory hands out. The arrays are fresh copies that belong to the caller.

Observations are nested as their space is: `batch.obs["image"]` has a row for each step.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np

from ..common.nested import map_parts
from .links import NONE, successors
from .storage import Storage
from .table import Table


class WithExtras:
    """Gives a named tuple `extras`, which is not one of its items, so it unpacks as without."""

    @functools.cached_property
    def extras(self) -> dict[str, Any]:
        """The memory's extra fields by name, with a row for each row of `obs`."""
        return {}

    def _replace(self, **changes: Any) -> Self:
        extras = changes.pop("extras", self.extras)
        changed: Self = super()._replace(**changes)  # type: ignore[misc]
        changed.extras = dict(extras)
        return changed

    __replace__ = _replace


class _BatchItems(NamedTuple):
    obs: Any
    action: np.ndarray
    reward: np.ndarray
    """(n,) float32: the discounted sum of the k <= n_step rewards that follow `obs`."""
    next_obs: Any
    """The observation after those k steps."""
    discount: np.ndarray
    """(n,) float32: `gamma**k`, or 0 after termination. A time limit is not a termination."""
    weight: np.ndarray
    """(n,) float32: importance weights, to multiply each transition's loss by."""
    ids: np.ndarray
    """(n,) int64: for `Memory.update_priorities`."""
    mean_steps: float = 1.0
    """The mean of k. It is under n_step where episodes end or successors are forgotten."""


class Batch(WithExtras, _BatchItems):
    """`n` transitions to learn from. The TD target is `reward + discount * value(next_obs)`."""


class _TransitionItems(NamedTuple):
    obs: Any
    action: np.ndarray
    reward: np.ndarray
    next_obs: Any
    terminated: np.ndarray
    truncated: np.ndarray
    ids: np.ndarray
    next_ids: np.ndarray
    """The id of the episode's next step, or -1 if there is none in the memory."""


class Transitions(WithExtras, _TransitionItems):
    """Raw one-step transitions, as they were added."""


Rows = TypeVar("Rows", bound=WithExtras)


def map_columns(function: Callable[..., np.ndarray], first: Rows, *others: Rows) -> Rows:
    """`first`, with `function` applied to each of its arrays and the others' of the same name."""
    columns = {
        name: map_parts(function, getattr(first, name), *[getattr(x, name) for x in others])
        for name in (*cast(NamedTuple, first)._fields, "extras")
        if name != "mean_steps"
    }
    return first._replace(**columns)


def concatenate(*arrays: np.ndarray) -> np.ndarray:
    return np.concatenate(arrays)


def read_transitions(table: Table, storage: Storage, slots: np.ndarray) -> Transitions:
    rows = table.records[slots]
    held = successors(table.records, table.size, slots) != NONE
    obs, next_obs = map(storage.field.unpack, storage.read(slots))
    found = Transitions(
        obs,
        table.actions[slots],
        rows["reward"].copy(),
        next_obs,
        rows["terminated"].copy(),
        rows["truncated"].copy(),
        rows["id"].copy(),
        np.where(held, rows["next_id"], NONE),
    )
    found.extras = table.read_extras(slots)
    return found
