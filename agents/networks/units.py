"""Between the bounds of a Box and the range from -1 to 1."""

import math

import numpy as np
from gymnasium.spaces import Box

from .arrays import A, Array, HoldsArrays, astype, clip, column_kernel, rows


class ActionScale(HoldsArrays):
    """Between a bounded Box and the flat -1..1 in which actors and their noise work."""

    def __init__(self, space: Box) -> None:
        self.shape, self.size = space.shape, math.prod(space.shape)
        self._affine = centre_and_radius(space)
        self._bounds = np.array([space.low, space.high], np.float64).reshape(2, -1)
        self._dtype, self._is_float = space.low.dtype.name, space.low.dtype.kind == "f"
        self._is_usual = self._dtype == "float32" and len(self.shape) == 1

    def to_unit(self, actions: np.ndarray) -> np.ndarray:
        unit: np.ndarray = to_unit(rows(actions, self.size), self._affine)
        return unit

    def to_env(self, unit: A) -> A:
        """Actions that the space contains, even where `unit` is out of range."""
        flat = unit if unit.shape[1:] == (self.size,) else unit.reshape(-1, self.size)
        actions: A = _from_unit(flat, self._bounds, "float32" if self._is_usual else "float64")
        if not self._is_usual:
            actions = actions.reshape(-1, *self.shape)
            actions = astype(actions if self._is_float else actions.round(), self._dtype)
        return actions


@column_kernel
def to_unit(x: Array, affine: Array) -> Array:
    """`affine` is from `centre_and_radius`."""
    return (x - affine[0]) / affine[1]


@column_kernel
def _from_unit(unit: Array, bounds: Array) -> Array:
    low, high = bounds[0], bounds[1]
    return clip(low + (unit + 1.0) / 2 * (high - low), low, high)


def is_bounded(space: Box) -> np.ndarray:
    """Which elements have real bounds. Many environments write the largest float for infinity."""
    low, high = (bound.astype(np.float64).reshape(-1) for bound in (space.low, space.high))
    return np.asarray((low > -1e18) & (high < 1e18))


def centre_and_radius(space: Box) -> np.ndarray:
    bounded = is_bounded(space)
    low = np.where(bounded, space.low.reshape(-1).astype(np.float64), -1)
    high = np.where(bounded, space.high.reshape(-1).astype(np.float64), 1)
    radius = np.where(high > low, (high - low) / 2, 1)
    return np.array([(low + high) / 2, radius], np.float32)
