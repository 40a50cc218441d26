"""Telling an agent which domain it is in."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Tuple, flatten_space

from ...common.nested import is_nested
from .observer import Observer

_KEY = "domain"


class Labelled(gym.ObservationWrapper[Any, Any, Any]):
    """Flattens each observation, and appends `count` numbers of which number `index` is 1.

    Without `flatten`, one that has parts or several axes keeps them, in a Dict with the `domain`.
    """

    def __init__(self, env: gym.Env[Any, Any], index: int, count: int, flatten: bool = True):
        super().__init__(env)
        space: Any = env.observation_space
        self._index, self._label = index, np.eye(count, dtype=np.float32)[index]
        self._flattens = flatten or not (is_nested(space) or len(space.shape) > 1)
        self._nests = not isinstance(space, Dict) or _KEY in space.spaces
        if self._flattens:
            self._observe = Observer(space, flatten=True)
            flat: Any = flatten_space(Tuple([self._observe.space, Discrete(count)]))
            self.observation_space = Box(np.float32(flat.low), np.float32(flat.high))
        else:
            self.observation_space = Dict(list(self._beside(space, Discrete(count)).items()))

    def observation(self, observation: Any) -> Any:
        if not self._flattens:
            return self._beside(observation, self._index)
        flat: Any = gym.spaces.flatten(self._observe.space, self._observe(observation))
        return np.concatenate([flat, self._label], dtype=np.float32)

    def _beside(self, nest: Any, label: Any) -> dict[Any, Any]:
        return ({"observation": nest} if self._nests else dict(nest.items())) | {_KEY: label}
