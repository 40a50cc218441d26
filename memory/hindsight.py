"""Hindsight experience replay (Andrychowicz et al. 2017)."""

import math
from typing import Any

import numpy as np
from gymnasium import Space

from ..common.checks import real, whole
from ..common.compiled import kernel
from ..common.errors import RefusedError
from ..common.nested import map_parts
from .bank import MemoryBank
from .batch import Batch
from .goal_functions import TRIAL_ROWS, BatchedFunction, GoalFunction
from .goals import ACHIEVED, DESIRED, Goals
from .links import slot_of
from .memory import Memory
from .wrapper import Wrapper, unwrap

STRATEGIES = ("future", "final")
_CHECK_EVERY = 16
"""Batches from one check of the environment's rewards to the next, after the first few."""


class Hindsight(Wrapper):
    """Samples a memory or a bank, and gives `share` of the rows a goal that their episode reached.

    With `future` that is the outcome of a random step from the sampled one on, and with `final`
    that of the last one. The two functions get the step's extras as `info`. `space` is the
    environment's Dict, if the memory holds it flattened, and `frames` the length of any stack.

    Nothing is stored and the draws are the memory's own, so saving the memory saves this too.
    """

    __slots__ = ("_batches", "_checked", "_goals", "_reward", "_terminated", "share", "strategy")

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
    ) -> None:
        if not isinstance(memory, Memory | MemoryBank):
            raise ValueError(f"hindsight wraps a Memory or a MemoryBank, not {memory!r:.60}")
        if strategy not in STRATEGIES:
            raise ValueError(f"strategy must be {' or '.join(STRATEGIES)}, not {strategy!r}")
        self.memory, self.strategy, self.share = memory, strategy, real("share", share, 0, 1)
        held = memory.observation_space
        self._goals = Goals(held, held if space is None else space, whole("frames", frames))
        self._reward = BatchedFunction("compute_reward", compute_reward)
        self._terminated = None
        if compute_terminated is not None:
            self._terminated = BatchedFunction("compute_terminated", compute_terminated)
        self._checked = self._batches = 0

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
        self._batches += 1
        if self._checked < TRIAL_ROWS or self._batches % _CHECK_EVERY == 0:
            self._check_environment(memory, path)
            self._checked += len(path)
        rewards = self._reward(len(path), achieved, desired, info)
        terminated = table.terminated[path]
        if self._terminated is not None:
            try:
                arrived = self._terminated(len(path), achieved, desired, info) != 0
                if (ends := np.flatnonzero(terminated)).size:
                    # An end that the real goal does not explain, such as a fall, stays an end.
                    real_ones = _rows((achieved, goals.read(outcomes, DESIRED), info), ends)
                    terminated[ends] = self._terminated(len(ends), *real_ones) == 0
                terminated |= arrived
            except NotImplementedError:  # The placeholder of a base class, such as GoalEnv.
                self._terminated = None

        total, discount, last, used = sum_returns(rewards, terminated, lengths, gamma, clip)
        batch.reward[rows], batch.discount[rows] = total, discount
        if used < len(path):
            map_parts(lambda x, y: x.__setitem__(rows, y[last]), batch.next_obs, outcomes)
            batch = batch._replace(mean_steps=batch.mean_steps - (len(path) - used) / count)
        goals.relabel(batch.obs, rows, reached)
        goals.relabel(batch.next_obs, rows, reached)
        return batch

    def _check_environment(self, memory: Memory, slots: np.ndarray) -> None:
        """Refuse to relabel if the result would not be what the environment gives."""
        before, after = map(memory.fields.obs.unpack, memory.storage.read(slots))
        if key := self._goals.find_leak(after):
            raise RefusedError(
                f"hindsight replaces only {DESIRED}, but the observation's {key!r} also holds the "
                "goal, or the way or the distance to it. Take that out of the observation"
            )
        achieved, info = self._goals.read(after, ACHIEVED), memory.table.read_extras(slots)
        paid, differs = memory.table.rewards[slots], np.ones(len(slots), bool)
        for obs in (before, after):  # An environment may move its goal within a step.
            arguments = achieved, self._goals.read(obs, DESIRED), info
            found = self._reward(len(slots), *arguments)
            differs &= ~np.isclose(found, paid, rtol=1e-3, atol=1e-4)
            if not differs.any():
                return
        for row in np.flatnonzero(differs):
            if not self._rounding_explains(paid[row], _rows(arguments, np.full(32, row))):
                raise RefusedError(
                    f"compute_reward gives {found[row]:g} for a step that paid {paid[row]:g}, so "
                    "hindsight's rewards would not be the environment's. Move whatever else "
                    "changes the reward, such as a wrapper, into compute_reward. Its `info` has "
                    f"{list(info) or 'nothing'}: in training, memory.hindsight.info adds to that"
                )

    def _rounding_explains(self, paid: float, copies: Any) -> bool:
        """Whether goals within float32's rounding pay this, as they may at a threshold."""
        rng = np.random.default_rng(0)

        def jitter(x: np.ndarray) -> np.ndarray:
            is_float = x.dtype.kind == "f"
            return np.asarray(x * rng.normal(1, 1e-6, x.shape), x.dtype) if is_float else x

        found = self._reward(32, *map_parts(jitter, copies))
        return bool(abs(found - paid).min() <= np.ptp(found) / 4 + 1e-3 * abs(paid) + 1e-4)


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
