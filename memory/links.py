"""Following an episode from each transition to its successor: n-step returns and windows."""

from typing import Any

import numpy as np

from ..common.checks import real, whole
from ..common.compiled import CACHE_LINE, copy_row, kernel, light_kernel, prefetch
from .fields import FLOAT32, INT64

NONE = -1
"""No transition, as an id or as a slot."""
_AHEAD = 16
"""How many rows ahead to prefetch, so that cache misses overlap with the copying."""
_BYTE = np.dtype(np.uint8)


def check_returns(gamma: float, n_step: int, reward_clip: float | None) -> tuple[float, int, float]:
    clip = np.inf if reward_clip is None else real("reward_clip", reward_clip, 0)
    return real("gamma", gamma, 0, 1), whole("n_step", n_step), clip


@kernel
def slot_of(records: np.ndarray, size: int, transition_id: int) -> int:
    """Where a transition is held, or NONE if it has been evicted."""
    if transition_id < 0:
        return NONE
    slot = transition_id % len(records)
    return slot if slot < size and records[slot]["id"] == transition_id else NONE


@kernel
def predecessor(records: np.ndarray, size: int, slot: int) -> int:
    """The slot of the step that links to this one, or NONE."""
    before: Any = np.int64(records[slot]["previous"])
    return before if before < size and records[before]["next_id"] == records[slot]["id"] else NONE


@kernel
def successors(records: np.ndarray, size: int, slots: np.ndarray) -> np.ndarray:
    """The slot of each transition's successor, or NONE."""
    found = np.empty(len(slots), np.int64)
    for i in range(len(slots)):
        found[i] = slot_of(records, size, records[slots[i]]["next_id"])
    return found


def gather(
    records: np.ndarray,
    actions: np.ndarray,
    obs: np.ndarray,
    next_obs: np.ndarray,
    size: int,
    slots: np.ndarray,
    gamma: float,
    n_step: int,
    clip: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, float]:
    """A batch's fields, in `Batch`'s order and without weights, from the columns of the table."""
    count, empty = len(slots), np.empty
    first, last = empty(shape := (count, obs.shape[1]), _BYTE), empty(shape, _BYTE)
    taken, ids = empty((count, actions.shape[1]), _BYTE), empty(count, INT64)
    found = first, taken, empty(count, FLOAT32), last, empty(count, FLOAT32), ids
    steps = _gather(*found, records, actions, obs, next_obs, size, slots, gamma, n_step, clip)
    return *found, steps / count


@light_kernel
def _gather(
    first: np.ndarray,
    taken: np.ndarray,
    reward: np.ndarray,
    last: np.ndarray,
    discount: np.ndarray,
    ids: np.ndarray,
    records: np.ndarray,
    actions: np.ndarray,
    obs: np.ndarray,
    next_obs: np.ndarray,
    size: int,
    slots: np.ndarray,
    gamma: float,
    n_step: int,
    clip: float,
) -> int:
    """An episode's last step has no link, so no return crosses a reset."""
    count, steps = len(slots), 0
    for slot in slots:
        if not 0 <= slot < size:
            raise ValueError("the sampler chose a slot that holds no transition")
    for i in range(-_AHEAD, count):
        if i + _AHEAD < count:
            for offset in range(0, min(records.strides[0], 4 * CACHE_LINE), CACHE_LINE):
                prefetch(records, slots[i + _AHEAD], offset)
        if i < 0:
            continue
        slot, total, factor = slots[i], 0.0, 1.0
        ids[i] = records[slot]["id"]
        copy_row(first, i, obs, slot)
        copy_row(taken, i, actions, slot)
        for k in range(1, n_step + 1):
            total += factor * min(max(records[slot]["reward"], -clip), clip)
            factor *= gamma
            steps += 1
            following = slot_of(records, size, records[slot]["next_id"]) if k < n_step else NONE
            if following == NONE:
                break
            slot = following
        reward[i] = total
        discount[i] = 0.0 if records[slot]["terminated"] else factor
        copy_row(last, i, next_obs, slot)
    return steps


@kernel
def windows(records: np.ndarray, size: int, starts: np.ndarray, length: int) -> np.ndarray:
    """(k, length) slots: the runs of consecutive steps from those `starts` that have one."""
    found = np.empty((len(starts), length), np.int64)
    count = 0
    for start in starts:
        slot, steps = start, 0
        while slot != NONE and steps < length:
            found[count, steps] = slot
            slot, steps = slot_of(records, size, records[slot]["next_id"]), steps + 1
        count += steps == length
    return found[:count]


def draw_windows(
    records: np.ndarray, size: int, count: int, length: int, rng: np.random.Generator
) -> np.ndarray:
    """(count, length) slots, uniformly and with replacement among all whole windows."""
    before = rng.bit_generator.state
    if length <= size:
        found = windows(records, size, rng.integers(size, size=4 * count), length)
        if len(found) >= count:
            return found[:count]
        # Whole windows are rare, so guessing won't do: list them all.
        order = np.argsort(records["id"][:size])
        starts = np.flatnonzero(_steps_left(records, size, order) >= length)
        if len(starts):
            return windows(records, size, rng.choice(starts, count), length)
    rng.bit_generator.state = before
    raise ValueError(f"the memory holds no {length} consecutive steps of one episode")


def run_lengths(records: np.ndarray, size: int) -> np.ndarray:
    """The length of each unbroken run of steps: an episode, or what is left of one."""
    following, starts = successors(records, size, np.arange(size)), np.ones(size, bool)
    starts[following[following != NONE]] = False
    return np.asarray(_steps_left(records, size, np.argsort(records["id"][:size]))[starts])


@kernel
def _steps_left(records: np.ndarray, size: int, oldest_first: np.ndarray) -> np.ndarray:
    steps = np.ones(size, np.int64)
    for i in range(size - 1, -1, -1):
        slot = oldest_first[i]
        following = slot_of(records, size, records[slot]["next_id"])
        if following != NONE:
            steps[slot] += steps[following]
    return steps
