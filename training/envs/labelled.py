"""Telling an agent which domain it is in."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete, Tuple, flatten_space

from .observer import Observer


class Labelled(gym.ObservationWrapper[np.ndarray, Any, Any]):
    """Flattens each observation, and appends `count` numbers of which number `index` is 1."""

    def __init__(self, env: gym.Env[Any, Any], index: int, count: int) -> None:
        super().__init__(env)
        self._observe = Observer(env.observation_space, flatten=True)
        flat: Any = flatten_space(Tuple([self._observe.space, Discrete(count)]))
        self.observation_space = Box(np.float32(flat.low), np.float32(flat.high))
        self._label = np.eye(count, dtype=np.float32)[index]

    def observation(self, observation: Any) -> np.ndarray:
        flat: Any = gym.spaces.flatten(self._observe.space, self._observe(observation))
        return np.concatenate([flat, self._label], dtype=np.float32)
