"""Looking ahead in an episode: for a goal, and for the return on the way to it."""

import numpy as np

from ...common.compiled import kernel
from ..links import slot_of


def look_ahead(
    records: np.ndarray, size: int, slots: np.ndarray, draws: np.ndarray, n_step: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each slot a step whose outcome is to be the goal, and the steps of its n-step return.

    A draw of 0 picks the step itself, and 1 the last that is still linked to it. Returns the slots
    picked, the slots of all returns one after another, and the length of each return.
    """
    left = _walk(records, size, slots.copy(), np.full(len(slots), size)) + 1
    sources = slots.copy()
    _walk(records, size, sources, np.minimum((draws * left).astype(np.int64), left - 1))
    lengths = np.minimum(left, n_step)
    path = np.empty(lengths.sum(), np.int64)
    _trace(records, size, slots, lengths, path)
    return sources, path, lengths


@kernel
def _trace(
    records: np.ndarray, size: int, slots: np.ndarray, lengths: np.ndarray, path: np.ndarray
) -> None:
    end = 0
    for i in range(len(slots)):
        path[end] = slots[i]
        for k in range(end + 1, end + lengths[i]):
            path[k] = slot_of(records, size, records[path[k - 1]]["next_id"])
        end += lengths[i]


@kernel
def _walk(records: np.ndarray, size: int, slots: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Move each of `slots` along up to its limit of links, and return how many it followed.

    They all move together, so that their cache misses overlap.
    """
    taken, moving = np.empty(len(slots), np.int64), np.empty(len(slots), np.int64)
    for i in range(len(slots)):
        taken[i], moving[i] = 0, i
    count = len(slots)
    while count:
        still = 0
        for k in range(count):
            i = moving[k]
            next_id = records[slots[i]]["next_id"]
            slot = np.int64(np.uint64(next_id) % np.uint64(len(records)))
            # As `slot_of` does it, which costs several times as much to call.
            if taken[i] < limits[i] and slot < size and records[slot]["id"] == next_id:
                slots[i], moving[still] = slot, i
                taken[i] += 1
                still += 1
        count = still
    return taken


@kernel
def sum_returns(
    rewards: np.ndarray, terminated: np.ndarray, lengths: np.ndarray, gamma: float, clip: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Each return, its discount and the index of its last step; and the steps used in all.

    The steps lie as `look_ahead` gave them. A return stops early at one that is terminated.
    """
    count, start, used = len(lengths), 0, 0
    total, discount, last = np.empty(count), np.empty(count), np.empty(count, np.int64)
    for i in range(count):
        total[i], discount[i] = 0.0, 1.0
        for k in range(start, start + lengths[i]):
            total[i] += discount[i] * min(max(rewards[k], -clip), clip)
            discount[i] *= 0.0 if terminated[k] else gamma
            last[i], used = k, used + 1
            if terminated[k]:
                break
        start += lengths[i]
    return total, discount, last, used
