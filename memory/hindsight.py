"""Hindsight experience replay (Andrychowicz et al. 2017)."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space

from ..common.checks import real, whole
from ..common.compiled import kernel
from ..common.nested import map_parts
from .bank import MemoryBank, Wrapper, unwrap
from .batch import Batch
from .goals import ACHIEVED, DESIRED, TRIAL_ROWS, Asker, GoalFunction, Goals
from .links import slot_of
from .memory import Memory

STRATEGIES = ("future", "final")


class Hindsight(Wrapper):
    """Samples a memory or a bank, and gives `share` of the rows a goal that their episode reached.

    With `future` that is the outcome of a random step from the sampled one on, and with `final`
    that of the last one. The two functions get the step's extras as `info`. `space` is the
    environment's Dict, if the memory holds it flattened, and `frames` the length of any stack.

    Nothing is stored and the draws are the memory's own, so saving the memory saves this too.
    """

    __slots__ = ("_checked", "_goals", "_reward", "_terminated", "_warn", "share", "strategy")

    def __init__(
        self,
        memory: Memory | MemoryBank,
        compute_reward: GoalFunction,
        compute_terminated: GoalFunction | None = None,
        *,
        strategy: str = "future",
        share: float = 0.8,
        space: Space[Any] | None = None,
        frames: int = 1,
        warn: Callable[[str], object] = warnings.warn,
    ) -> None:
        if not isinstance(memory, Memory | MemoryBank):
            raise ValueError(f"hindsight wraps a Memory or a MemoryBank, not {memory!r:.60}")
        if strategy not in STRATEGIES:
            raise ValueError(f"strategy must be {' or '.join(STRATEGIES)}, not {strategy!r}")
        self.memory, self.strategy, self.share = memory, strategy, real("share", share, 0, 1)
        held = memory.observation_space
        self._goals = Goals(held, held if space is None else space, whole("frames", frames))
        self._reward = Asker("compute_reward", compute_reward)
        self._terminated = None
        if compute_terminated is not None:
            self._terminated = Asker("compute_terminated", compute_terminated)
        self._warn, self._checked = warn, 0

    def sample(
        self,
        batch_size: int,
        gamma: float = 0.99,
        n_step: int = 1,
        reward_clip: float | None = None,
    ) -> Batch:
        """As `Memory.sample`. A relabelled row keeps the id and the weight of its transition."""

        def draw(source: Any, count: int) -> Batch:
            if isinstance(source := unwrap(source), MemoryBank):
                return source.mix(count, draw)
            with source.lock:
                batch = source.sample(count, gamma, n_step, reward_clip)
                clip = math.inf if reward_clip is None else float(reward_clip)
                return self._relabel(source, batch, float(gamma), int(n_step), clip)

        return draw(self.memory, batch_size)

    def _relabel(
        self, memory: Memory, batch: Batch, gamma: float, n_step: int, clip: float
    ) -> Batch:
        table, goals, count = memory.table, self._goals, len(batch.ids)
        rows = np.flatnonzero(memory.rng.random(count) < self.share)
        if not len(rows):
            return batch
        draws = memory.rng.random(len(rows)) if self.strategy == "future" else np.ones(len(rows))
        slots = batch.ids[rows] % table.capacity
        sources, path, lengths = look_ahead(table.records, table.size, slots, draws, n_step)
        reached, outcomes = _outcomes(memory, sources), _outcomes(memory, path)

        achieved, info = goals.read(outcomes, ACHIEVED), table.read_extras(path)
        desired = map_parts(lambda x: x.repeat(lengths, axis=0), goals.read(reached, ACHIEVED))
        rewards = self._reward(len(path), achieved, desired, info)
        terminated = table.terminated[path]
        if self._terminated is not None:
            if (ends := np.flatnonzero(terminated)).size:
                # An end that the real goal does not explain, such as a fall, is one for any goal.
                real_ones = _rows((achieved, goals.read(outcomes, DESIRED), info), ends)
                terminated[ends] = self._terminated(len(ends), *real_ones) == 0
            terminated |= self._terminated(len(path), achieved, desired, info) != 0
        if self._checked < TRIAL_ROWS:
            self._check_rewards(memory, path)

        total, discount, last, used = sum_returns(rewards, terminated, lengths, gamma, clip)
        batch.reward[rows], batch.discount[rows] = total, discount
        if used < len(path):
            map_parts(lambda x, y: x.__setitem__(rows, y[last]), batch.next_obs, outcomes)
            batch = batch._replace(mean_steps=batch.mean_steps - (len(path) - used) / count)
        goals.aim(batch.obs, rows, reached)
        goals.aim(batch.next_obs, rows, reached)
        return batch

    def _check_rewards(self, memory: Memory, slots: np.ndarray) -> None:
        """Relabelled rewards are wrong if the real goals do not give the real rewards."""
        self._checked += len(slots)
        before, after = map(memory.fields.obs.unpack, memory.storage.read(slots))
        achieved, info = self._goals.read(after, ACHIEVED), memory.table.read_extras(slots)
        stored, differs = memory.table.rewards[slots], np.ones(len(slots), bool)
        for obs in (after, before):  # An environment may move its goal within a step.
            found = self._reward(len(slots), achieved, self._goals.read(obs, DESIRED), info)
            differs &= ~np.isclose(found, stored, rtol=1e-3, atol=1e-4)
        if differs.mean() > 0.02:  # Rounding can put the odd step on a threshold's other side.
            self._checked = TRIAL_ROWS
            self._warn(
                f"compute_reward gives {found[differs][0]:g} for a step that paid "
                f"{stored[differs][0]:g}, so hindsight's rewards are not the environment's. It may "
                f"need more of `info` than {list(info) or 'nothing'}, or a wrapper may have "
                "changed the rewards or the goals."
            )


def _outcomes(memory: Memory, slots: np.ndarray) -> Any:
    storage = memory.storage
    return storage.field.unpack(storage.decode(storage.next_obs.bytes[slots]))


def _rows(nest: Any, rows: np.ndarray) -> Any:
    return map_parts(lambda part: part[rows], nest)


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
