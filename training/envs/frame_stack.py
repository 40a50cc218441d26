"""`env.stack`: showing an agent the last few observations."""

from collections import deque
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, MultiBinary, MultiDiscrete, Tuple

from ...common.errors import RunError
from ...common.nested import map_parts
from ...common.spaces import integer_range
from .observer import Observer


class Stacked(gym.ObservationWrapper[Any, Any, Any]):
    """Each part gains a first axis, oldest first. An episode begins with its first frame repeated.

    The values are those of Gymnasium's `FrameStackObservation`. But that keeps no copy of an array
    that the environment reuses, and takes discrete values for measurements.
    """

    def __init__(self, env: gym.Env[Any, Any], count: int) -> None:
        super().__init__(env)
        self.stack_size, self._check = count, Observer(env.observation_space)
        self.observation_space = _stacked(env.observation_space, count)
        self._frames: deque[Any] = deque(maxlen=count)

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        self._frames.clear()
        return super().reset(**kwargs)

    def observation(self, observation: Any) -> Any:
        try:
            frame = map_parts(_precise, self._check(observation), observation)
        except ValueError as error:
            raise RunError(f"from the environment, {error}") from error
        self._frames.extend([frame] * (1 if self._frames else self.stack_size))
        return map_parts(lambda *frames: np.array(frames), *self._frames)


def _precise(checked: Any, raw: Any) -> Any:
    """Floats stay as wide as they came, so that the run can tell what storing them loses."""
    is_float = np.asarray(checked).dtype.kind == "f"
    return np.array(raw).reshape(np.shape(checked)) if is_float else checked


def _stacked(space: Any, count: int) -> gym.Space[Any]:
    if isinstance(space, Dict):
        return Dict([(key, _stacked(part, count)) for key, part in space.items()])
    if isinstance(space, Tuple):
        return Tuple(_stacked(part, count) for part in space)
    if isinstance(space, MultiBinary):
        return MultiBinary((count, *space.shape))
    bounds = (space.low, space.high) if isinstance(space, Box) else integer_range(space)
    low, high = (np.array([bound] * count) for bound in bounds)
    if isinstance(space, Box):
        return Box(low, high, dtype=low.dtype.type)
    return MultiDiscrete(high - low + 1, space.dtype, start=low)
