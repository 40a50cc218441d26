"""Sequences of steps, for recurrent networks.

A *run* is an episode, or an unbroken part of one that the memory still holds. The runs are joined
in a ring, in the order of their first slots, and a sequence is a stretch of that ring. So nothing
is padded, and every step lies in equally many sequences, however short its episode is.
"""

from typing import Any, NamedTuple

import numpy as np

from ..common.compiled import kernel
from ..common.nested import map_parts
from .batch import Batch, WithExtras
from .links import NONE, predecessor, slot_of
from .storage import Storage
from .table import Table


class _SequenceItems(NamedTuple):
    obs: Any
    action: np.ndarray
    reward: np.ndarray
    next_obs: Any
    """The observation one step after `obs`."""
    first: np.ndarray
    """True where a step does not follow the one before it, so that the state must be reset."""
    returns: np.ndarray
    """The discounted sum of the rewards from this step to step `last`."""
    discount: np.ndarray
    last: np.ndarray
    """Where the n-step return ends, as a column of `next_obs`."""
    weight: np.ndarray
    ids: np.ndarray
    mean_steps: float = 1.0


class Sequences(WithExtras, _SequenceItems):
    """A row for each sequence, and a column for each of its `length` steps, as in a `Batch`.

    The fields up to `first`, and `extras`, are of single steps, and begin with `burn_in` more
    columns. Those steps only build up the state.
    """

    def flatten(self) -> Batch:
        """The steps after the burn-in as n-step transitions, one sequence after another."""
        count, length = self.ids.shape
        rows, steps = np.arange(count).repeat(length), np.tile(np.arange(-length, 0), count)
        obs, action = map_parts(lambda x: x[rows, steps], (self.obs, self.action))
        next_obs = map_parts(lambda x: x[rows, self.last.ravel()], self.next_obs)
        rest = self.discount.ravel(), self.weight.ravel(), self.ids.ravel()
        batch = Batch(obs, action, self.returns.ravel(), next_obs, *rest, self.mean_steps)
        batch.extras = map_parts(lambda x: x[rows, steps], self.extras)
        return batch


def read_sequences(
    table: Table,
    storage: Storage,
    starts: np.ndarray,
    length: int,
    burn_in: int,
    options: tuple[float, int, float],
) -> tuple[Sequences, np.ndarray]:
    """Sequences with weights of 1, and their slots. `options` are gamma, n_step and the clip."""
    slots, first = _walk(table.records, table.size, starts, length, burn_in)
    *returns, mean_steps = _returns(table.records, slots, first, burn_in, *options)
    flat, learned = slots.reshape(-1), slots[:, burn_in:]
    obs, next_obs = map(storage.field.unpack, storage.read(flat))
    obs, action, next_obs, extras = map_parts(
        lambda x: x.reshape(*slots.shape, *x.shape[1:]),
        (obs, table.actions[flat], next_obs, table.read_extras(flat)),
    )
    steps = obs, action, table.rewards[slots].clip(-options[2], options[2]), next_obs, first
    weight = np.ones(learned.shape, np.float32)
    found = Sequences._make([*steps, *returns, weight, table.ids[learned], mean_steps])
    found.extras = extras
    return found, learned


@kernel
def _walk(
    records: np.ndarray, size: int, starts: np.ndarray, length: int, burn_in: int
) -> tuple[np.ndarray, np.ndarray]:
    """The slots around each start, and which of them begin a run."""
    slots = np.empty((len(starts), burn_in + length), np.int64)
    first = np.empty(slots.shape, np.bool_)
    for i, start in enumerate(starts):
        if not 0 <= start < size:
            raise ValueError("the sampler chose a slot that holds no transition")
        slot = start
        for t in range(burn_in, -1, -1):  # A run's first step repeats, if the burn-in is longer.
            before = predecessor(records, size, slot)
            slots[i, t], first[i, t] = slot, before == NONE
            slot = slot if before == NONE else before
        for t in range(burn_in + 1, burn_in + length):
            slot = slot_of(records, size, records[slots[i, t - 1]]["next_id"])
            first[i, t] = slot == NONE
            slots[i, t] = _next_run(records, size, slots[i, t - 1]) if slot == NONE else slot
    return slots, first


@kernel
def _next_run(records: np.ndarray, size: int, slot: int) -> int:
    """The first slot of the run after that of `slot`. The longer a run, the rarer this search."""
    while predecessor(records, size, slot) != NONE:
        slot = predecessor(records, size, slot)
    slot = (slot + 1) % size
    while predecessor(records, size, slot) != NONE:
        slot = (slot + 1) % size
    return slot


@kernel
def _returns(
    records: np.ndarray,
    slots: np.ndarray,
    first: np.ndarray,
    burn_in: int,
    gamma: float,
    n_step: int,
    clip: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """N-step returns, which stop early at the end of a run or of the sequence."""
    count, end = slots.shape
    shape, steps = (count, end - burn_in), 0
    reward, discount = np.empty(shape, np.float32), np.empty(shape, np.float32)
    last = np.empty(shape, np.int64)
    for i, column in np.ndindex(shape):
        total, factor, start = 0.0, 1.0, burn_in + column
        for t in range(start, min(start + n_step, end)):
            if t > start and first[i, t]:
                break
            row, last[i, column] = records[slots[i, t]], t
            total += factor * min(max(row["reward"], -clip), clip)
            factor *= 0.0 if row["terminated"] else gamma
            steps += 1
        reward[i, column], discount[i, column] = total, factor
    return reward, discount, last, steps / reward.size
