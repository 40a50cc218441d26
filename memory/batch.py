"""What a memory hands out. The arrays are fresh copies that belong to the caller."""

from typing import NamedTuple

import numpy as np

from .links import NONE, successors
from .storage.base import Storage
from .table import Table


class Batch(NamedTuple):
    """`n` transitions to learn from. The TD target is `reward + discount * value(next_obs)`."""

    obs: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    """(n,) float32: the discounted sum of the k <= n_step rewards that follow `obs`."""
    next_obs: np.ndarray
    """The observation after those k steps."""
    discount: np.ndarray
    """(n,) float32: `gamma**k`, or 0 after termination. A time limit is not a termination."""
    weight: np.ndarray
    """(n,) float32: importance weights, to multiply each transition's loss by."""
    ids: np.ndarray
    """(n,) int64: for `Memory.update_priorities`."""
    mean_steps: float = 1.0
    """The mean of k. It is under n_step where episodes end or successors are forgotten."""


class Transitions(NamedTuple):
    """Raw one-step transitions, as they were added."""

    obs: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_obs: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    ids: np.ndarray
    next_ids: np.ndarray
    """The id of the episode's next step, or -1 if there is none in the memory."""


def read_transitions(table: Table, storage: Storage, slots: np.ndarray) -> Transitions:
    rows = table.records[slots]
    held = successors(table.records, table.size, slots) != NONE
    obs, next_obs = storage.read(slots)
    return Transitions(
        obs,
        table.actions[slots],
        rows["reward"].copy(),
        next_obs,
        rows["terminated"].copy(),
        rows["truncated"].copy(),
        rows["id"].copy(),
        np.where(held, rows["next_id"], NONE),
    )
