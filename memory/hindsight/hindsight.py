"""Hindsight experience replay (Andrychowicz et al. 2017)."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space

from ...common.checks import real, whole
from ...common.nested import map_parts
from ..bank import MemoryBank
from ..batch import Batch
from ..memory import Memory
from ..wrapper import Wrapper, unwrap
from .future_goals import look_ahead, sum_returns
from .goal_functions import TRIAL_ROWS, Asker, GoalFunction
from .goals import ACHIEVED, DESIRED, Goals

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
