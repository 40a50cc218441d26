"""Gymnasium's `NormalizeObservation` and `NormalizeReward`, whose statistics belong to the run.

A trained agent makes sense only of observations that are normalized as they were in training.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers import (
    FrameStackObservation,
    NormalizeObservation,
    NormalizeReward,
    TransformObservation,
)

from ...common.spaces import integer_range
from ...common.state import State
from .wrappers import Labelled, Stacked, is_built_in, layers

Statistics = list[State]
"""The running mean, variance and count of each normalizing wrapper, outermost first."""
SETTLED = 500
"""The count at which statistics stop moving. Drift would falsify what the replay buffer holds."""
_FAR = 1e4
_STANDARD, _MANY = 10, 10
"""How large a normalized reading can be, and how many deviations are too many for a raw one."""


class Normalizers:
    """The normalizing wrappers of `env`. Without any, this is false and its state is None."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self._chain = layers(env)
        kinds = NormalizeObservation | NormalizeReward
        self._all: list[Any] = [x for x in self._chain if isinstance(x, kinds)]
        self.of_observations = [x for x in self._all if isinstance(x, NormalizeObservation)]
        self.of_rewards = [x for x in self._all if isinstance(x, NormalizeReward)]

    def __bool__(self) -> bool:
        return bool(self._all)

    def state(self) -> Statistics | None:
        """The wrappers replace their arrays and never change them, so this needs no copies."""
        return [
            {"mean": np.asarray(x.mean), "var": np.asarray(x.var), "count": float(x.count)}
            | ({"return": w.discounted_reward} if isinstance(w, NormalizeReward) else {})
            for w, x in zip(self._all, map(_moments, self._all), strict=True)
        ] or None

    def reward_scale(self) -> float:
        """What `NormalizeReward` now divides by. Its first rewards are far too large."""
        return math.prod(math.sqrt(x.return_rms.var.item() + x.epsilon) for x in self.of_rewards)

    def fit(self, statistics: Statistics | None) -> bool:
        """Whether these are the statistics of such wrappers."""
        return _layout(self.state()) == _layout(statistics)

    def restore(self, statistics: Statistics | None) -> None:
        if statistics is None:
            return
        for wrapper, saved in zip(self._all, statistics, strict=True):
            moments = _moments(wrapper)
            shape, moments.count = np.shape(moments.mean), saved["count"]
            moments.mean, moments.var = saved["mean"].reshape(shape), saved["var"].reshape(shape)
            if isinstance(wrapper, NormalizeReward):
                wrapper.discounted_reward = saved["return"]
        self.settle()

    def settle(self) -> None:
        for wrapper in self._all:
            if _moments(wrapper).count >= SETTLED:
                wrapper.update_running_mean = False

    def freeze(self, statistics: Statistics) -> None:
        """Of each kind, the outermost wrappers get `statistics`. Any others change nothing."""
        left, chosen = list(statistics), []
        for wrapper, own in zip(self._all, self.state() or (), strict=True):
            alike = [i for i, saved in enumerate(left) if saved.keys() == own.keys()]
            neutral = {"mean": 0 * own["mean"], "var": 0 * own["var"] + (1 - wrapper.epsilon)}
            chosen.append(left.pop(alike[0]) if alike else own | neutral)
        self.restore(chosen)
        for wrapper in self._all:
            wrapper.update_running_mean = False

    @contextlib.contextmanager
    def frozen(self, statistics: Statistics | None) -> Iterator[None]:
        """Use `statistics` for a while. None, from a run that saved none, changes nothing."""
        before, updating = self.state(), [x.update_running_mean for x in self._all]
        if statistics is None:
            yield
            return
        self.freeze(statistics)
        try:
            yield
        finally:
            self.restore(before)
            for wrapper, flag in zip(self._all, updating, strict=True):
                wrapper.update_running_mean = flag

    def trace(self) -> "Recipe | None":
        """How to normalize observations without the wrappers, unless a later one prevents it."""
        if len(self.of_observations) != 1:
            return None
        (normalizer,) = self.of_observations
        shape = normalizer.observation_space.shape or ()
        cells = np.arange(math.prod(shape)).reshape(shape)
        table = np.array([cells, np.full(cells.shape, -np.inf), np.full(cells.shape, np.inf)])
        for wrapper in reversed(self._chain[: self._chain.index(normalizer)]):
            if (table := _through(wrapper, table)) is None:  # type: ignore[assignment]
                return None
        return Recipe(self._all.index(normalizer), normalizer, table)


class Recipe:
    """`table` says, of each number in the final observation, which of the normalizer's it is (or
    -1), and the lower and upper bound to which it is then clipped.
    """

    def __init__(self, index: int, normalizer: Any, table: np.ndarray) -> None:
        self.index, self.epsilon, self.table = index, normalizer.epsilon, table
        space, cells = normalizer.env.observation_space, table[0].astype(np.int64)
        low, high = (space.low, space.high) if isinstance(space, Box) else integer_range(space)
        self.raw_bounds = np.array([np.append(low, -np.inf)[cells], np.append(high, np.inf)[cells]])
        """(2, ...): the bounds of the space beneath the normalizer."""

    def numbers(self, statistics: Statistics) -> np.ndarray:
        """(4, ...): the mean, the standard deviation and the bounds, as `normalize` takes them."""
        saved, cells = statistics[self.index], self.table[0].astype(np.int64)
        mean, std = np.append(saved["mean"], 0), np.append(np.sqrt(saved["var"] + self.epsilon), 1)
        return np.array([mean[cells], std[cells], *self.table[1:]], np.float64)


def normalize(raw: Any, numbers: np.ndarray) -> Any:
    """An observation of another shape is left as it is, for the next check to refuse."""
    mean, std, low, high = numbers
    if np.squeeze(raw).shape != np.squeeze(mean).shape:
        return raw
    return np.clip((np.reshape(raw, mean.shape) - mean) / std, low, high)


class RawCheck:
    """Refuses an observation that looks normalized and cannot well be raw."""

    def __init__(self, numbers: np.ndarray, raw_bounds: np.ndarray | None) -> None:
        self._mean, self._std = mean, std = numbers[:2].reshape(2, -1)
        self._seen = mean, mean
        """The range so far, since a good policy goes where a run's first steps never went."""
        low, high = (-np.inf, np.inf) if raw_bounds is None else raw_bounds.reshape(2, -1)
        with np.errstate(all="ignore"):
            margin = np.maximum(std / 2, np.nan_to_num(high - low, posinf=0) / 10)
            # No data within its bounds has a larger variance (Bhatia and Davis 2000).
            margin[std**2 > (high - mean) * (mean - low)] = np.inf
            self._low, self._high = low - margin, high + margin

    def __call__(self, obs: Any) -> None:
        x, (least, most) = np.ravel(obs), self._seen
        if x.shape != self._mean.shape or not np.isfinite(x).all():  # The next check refuses it.
            return
        far = np.maximum(least - x, x - most) > _MANY * np.maximum(self._std, (most - least) / 4)
        # One far reading near 0 is no evidence: it may be a sensor that seldom fires.
        is_far = far.mean() > 0.5 or (far & (abs(self._mean) > _STANDARD)).any()
        if (abs(x) <= _STANDARD).all() and (is_far or ((x < self._low) | (x > self._high)).any()):
            raise ValueError(
                "this observation seems to have been through NormalizeObservation, whose work the "
                "policy does itself. Use policy.for_env(env) with the environment that it comes "
                "from. If it is a raw one after all, use policy.for_raw_observations()"
            )
        self._seen = np.minimum(least, x), np.maximum(most, x)


class RewardTap(gym.Wrapper[Any, Any, Any, Any]):
    """Slips in beneath a `NormalizeReward`, and adds up the rewards that it is given."""

    def __init__(self, above: gym.Wrapper[Any, Any, Any, Any]) -> None:
        super().__init__(above.env)
        self._above, above.env, self._total = above, self, 0.0

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._total += float(np.asarray(result[1]).item())
        return result

    def take(self) -> float:
        total, self._total = self._total, 0.0
        return total

    def remove(self) -> None:
        self._above.env = self.env


def _moments(wrapper: Any) -> Any:
    return wrapper.return_rms if isinstance(wrapper, NormalizeReward) else wrapper.obs_rms


def _layout(statistics: Statistics | None) -> list[Any]:
    return [("return" in saved, saved["mean"].size) for saved in statistics or ()]


def _through(wrapper: Any, table: np.ndarray) -> np.ndarray | None:
    """A recipe's table after one more wrapper: one that stacks, labels, reshapes or clips."""
    space = wrapper.observation_space
    if not isinstance(space, Box):
        return None
    if isinstance(wrapper, Stacked | FrameStackObservation):
        repeats = getattr(wrapper, "padding_type", "reset") == "reset"
        return np.stack([table] * wrapper.stack_size, axis=1) if repeats else None
    if isinstance(wrapper, Labelled):
        label = np.tile([[-1], [-np.inf], [np.inf]], space.shape[0] - table[0].size)
        return np.concatenate([table.reshape(3, -1), label], axis=1)
    if isinstance(wrapper, TransformObservation):
        return _reshaped_and_clipped(wrapper, table)
    alters = isinstance(wrapper, gym.ObservationWrapper) or space != wrapper.env.observation_space
    # Code that changes observations has to change the first one too.
    may_alter = not is_built_in(wrapper) and type(wrapper).reset is not gym.Wrapper.reset
    return None if alters or may_alter else table


def _reshaped_and_clipped(wrapper: Any, table: np.ndarray) -> np.ndarray | None:
    """A trial of whether the wrapper only reshapes and clips, since no file holds its code."""
    shape, size = table.shape[1:], table[0].size

    def attempt(values: Any) -> np.ndarray:
        return np.ravel(wrapper.observation(np.full(size, values, np.float32).reshape(shape)))

    low, high = attempt(-_FAR), attempt(_FAR)
    for values in np.outer([0.3, -2, 7, -40], np.linspace(-0.5, 1, size)):
        if len(low) != size or not np.allclose(attempt(values), np.clip(values, low, high)):
            return None
    cells, *bounds = table.reshape(3, -1)
    low, high = np.where(low > -_FAR, low, -np.inf), np.where(high < _FAR, high, np.inf)
    return np.reshape([cells, *np.clip(bounds, low, high)], (3, *wrapper.observation_space.shape))
