"""Discrete, MultiDiscrete and MultiBinary actions, as the outputs of a Q-network."""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, MultiBinary, MultiDiscrete
from torch import Tensor

from ...common.checks import check_fits
from ...common.spaces import integer_range
from .arrays import A, Array, HoldsArrays, astype

COUNTABLE = (Discrete, MultiDiscrete, MultiBinary)
MAX_JOINT = 32


class Choices(HoldsArrays):
    """A network's outputs form `branches` rows of `width`. An action is an index into each row.

    Each dimension of the action has a branch, and the action's value is the mean over the branches
    (Seyde et al. 2023). But up to `MAX_JOINT` combinations are listed in a single branch.
    """

    def __init__(self, space: Any) -> None:
        self.shape, self._dtype = space.shape, space.dtype.name
        self.low, high = (bound.reshape(-1) for bound in integer_range(space))
        self._is_offset = bool(self.low.any())
        self.sizes = sizes = high - self.low + 1
        self.branches, self.width = len(sizes), int(sizes.max())
        check_fits(f"the actions of {space}", 32 * self.branches * self.width)
        self._exists = np.arange(self.width) < sizes[:, None]
        self._mask_columns = (np.cumsum(self._exists) - 1).reshape(self._exists.shape)
        self._joint: Array = None
        """(combinations, dimensions): each listed action's index in each dimension."""
        if len(sizes) > 1 and math.prod(sizes.tolist()) <= MAX_JOINT:
            self._joint = np.indices(tuple(sizes)).reshape(len(sizes), -1).T.copy()
            self._dimensions = np.arange(len(sizes))
            self.branches, self.width = 1, len(self._joint)
        self.is_ragged = self._joint is None and not self._exists.all()
        """Whether some outputs stand for no action."""

    def to_index(self, actions: np.ndarray) -> np.ndarray:
        """(n, branches), from the environment's actions."""
        index: np.ndarray = np.asarray(actions, np.int64).reshape(len(actions), -1)
        index = index - self.low if self._is_offset else index
        if self._joint is None:
            return index
        return np.asarray(np.ravel_multi_index(tuple(index.T), tuple(self.sizes)))[:, None]

    def to_env(self, index: A) -> A:
        index = index if self._joint is None else self._joint[index[:, 0]]
        index = index + self.low if self._is_offset else index
        actions: A = astype(index.reshape(-1, *self.shape), self._dtype)
        return actions

    def argmax(self, outputs: A) -> A:
        """(n, branches): the index of each branch's largest output."""
        index: A = outputs.reshape(-1, self.branches, self.width).argmax(2)
        return index

    def best(self, outputs: A) -> A:
        """The environment's actions with the largest outputs."""
        return self.to_env(self.argmax(outputs))

    def gather(self, q: Tensor, index: Tensor) -> Tensor:
        """(n,): the value of each row's action."""
        if self.branches == 1:
            return q.gather(1, index).view(-1)
        return q.view(*index.shape, -1).gather(2, index[..., None]).mean(dim=(1, 2))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        index = rng.integers(self.sizes, size=(count, len(self.sizes)))
        return np.asarray((index + self.low).reshape(-1, *self.shape), self._dtype)

    def replace_illegal(
        self, actions: np.ndarray, legal: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """`actions`, with a random legal index in each branch that has an illegal one."""
        index, legal = self.to_index(actions), legal.reshape(len(actions), self.branches, -1)
        is_legal = np.take_along_axis(legal, index[..., None], 2)[..., 0]
        return self.to_env(np.where(is_legal, index, self.argmax(legal + rng.random(legal.shape))))

    def legal(self, masks: Array) -> Array:
        """Which outputs may be picked: (n, branches * width), as float32.

        A mask has a truth for each value of each dimension in turn. Where it allows no value of
        a dimension, as is common at an episode's end, it is taken to allow all.
        """
        allowed = (masks[:, self._mask_columns] != 0) & self._exists
        allowed = allowed | (self._exists & ~allowed.any(2)[:, :, None])
        if self._joint is not None:
            allowed = allowed[:, self._dimensions, self._joint].all(2)
        return astype(allowed.reshape(-1, self.branches * self.width), "float32")
