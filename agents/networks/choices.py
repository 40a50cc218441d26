"""Discrete, MultiDiscrete and MultiBinary actions, as the outputs of a Q-network."""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, MultiBinary, MultiDiscrete

from ...common.spaces import integer_range

COUNTABLE = (Discrete, MultiDiscrete, MultiBinary)
MAX_LISTED = 32


class Choices:
    """The outputs form `branches` rows of `width`, and an action picks one index in each row.

    Up to `MAX_LISTED` joint actions are listed in one branch. Beyond that each dimension has its
    own, and an action's value is the mean of its picks (Seyde et al. 2023).
    """

    def __init__(self, space: Any) -> None:
        self.space = space
        self.low, high = (bound.reshape(-1) for bound in integer_range(space))
        self.sizes = high - self.low + 1
        self.is_single = isinstance(space, Discrete)
        self.first = int(space.start) if self.is_single else 0
        joint = math.prod(self.sizes.tolist())
        self.is_listed = len(self.sizes) == 1 or joint <= MAX_LISTED
        self.branches = 1 if self.is_listed else len(self.sizes)
        self.width = joint if self.is_listed else int(self.sizes.max())
        self.is_ragged = not self.is_listed and bool((self.sizes < self.width).any())
        """Whether some outputs stand for no action."""

    def to_index(self, actions: np.ndarray) -> np.ndarray:
        """(n, branches)."""
        digits = np.asarray(actions, np.int64).reshape(len(actions), -1) - self.low
        if self.is_listed and not self.is_single:
            return np.asarray(np.ravel_multi_index(tuple(digits.T), tuple(self.sizes)))[:, None]
        return np.asarray(digits)

    def to_env(self, index: np.ndarray) -> np.ndarray:
        if self.is_single:
            return np.asarray(index[:, 0] + self.low)
        digits = self.digits()[index[:, 0]] if self.is_listed else index
        actions = (digits + self.low).reshape(-1, *self.space.shape)
        return np.asarray(actions, self.space.dtype)

    def best(self, outputs: np.ndarray) -> np.ndarray:
        """The environment's actions with the largest outputs."""
        if self.is_single:
            picks: np.ndarray = outputs.argmax(1)
            return picks + self.first if self.first else picks
        return self.to_env(outputs.reshape(-1, self.branches, self.width).argmax(2))

    def digits(self) -> np.ndarray:
        """(joint actions, dimensions): what each listed action picks."""
        return np.indices(tuple(self.sizes)).reshape(len(self.sizes), -1).T

    def all_legal(self, count: int) -> np.ndarray:
        return self.legal(np.ones((count, self.sizes.sum()), bool))

    def legal(self, masks: np.ndarray) -> np.ndarray:
        """Which outputs may be picked: (n, branches * width), as float32.

        A mask has a truth for each value of each dimension in turn. Where it allows no value of
        a dimension, as is common at an episode's end, it is taken to allow all.
        """
        rows: Any = np.zeros((len(masks), len(self.sizes), int(self.sizes.max())), bool)
        exists = np.arange(rows.shape[2]) < self.sizes[:, None]
        rows[:, exists] = masks
        rows |= exists & ~rows.any(axis=2, keepdims=True)
        if self.is_listed and not self.is_single:
            rows = rows[:, np.arange(len(self.sizes)), self.digits()].all(axis=2)
        return np.asarray(rows.reshape(len(masks), -1), np.float32)
