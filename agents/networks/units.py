"""Between the bounds of a Box and the range from -1 to 1."""

import math

import numpy as np
from gymnasium.spaces import Box

from ...common.compiled import kernel


class ActionScale:
    """Between a bounded Box and the flat -1..1 in which actors and their noise work."""

    def __init__(self, space: Box) -> None:
        self.shape, self.size = space.shape, math.prod(space.shape)
        self._centre, self._radius = centre_and_radius(space)
        self._bounds = np.array([space.low, space.high], np.float64).reshape(2, -1)
        self._dtype = np.dtype(space.dtype)

    def to_unit(self, actions: np.ndarray) -> np.ndarray:
        flat = np.ascontiguousarray(actions.reshape(len(actions), -1), np.float32)
        return to_unit(flat, self._centre, self._radius)

    def to_env(self, unit: np.ndarray) -> np.ndarray:
        """Actions that the space contains, even where `unit` is out of range."""
        actions = _from_unit(unit, self._bounds)
        if self._dtype.kind != "f":
            actions = np.rint(actions)
        actions = actions.astype(self._dtype)
        return actions if len(self.shape) == 1 else actions.reshape(-1, *self.shape)


@kernel
def to_unit(rows: np.ndarray, centre: np.ndarray, radius: np.ndarray) -> np.ndarray:
    if rows.shape[1] != len(centre):
        raise ValueError("these values do not have their space's shape")
    unit = np.empty(rows.shape, np.float32)
    for i in range(len(rows)):
        for j in range(len(centre)):
            unit[i, j] = (rows[i, j] - centre[j]) / radius[j]
    return unit


@kernel
def _from_unit(unit: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    values = np.empty((len(unit), bounds.shape[1]))
    for i in range(len(unit)):
        for j in range(bounds.shape[1]):
            low, high = bounds[0, j], bounds[1, j]
            values[i, j] = min(max(low + (unit[i, j] + 1.0) / 2 * (high - low), low), high)
    return values


def is_bounded(space: Box) -> np.ndarray:
    """Which elements have real bounds. Many environments write the largest float for infinity."""
    low, high = (bound.astype(np.float64).reshape(-1) for bound in (space.low, space.high))
    return np.asarray((low > -1e18) & (high < 1e18))


def centre_and_radius(space: Box) -> tuple[np.ndarray, np.ndarray]:
    bounded = is_bounded(space)
    low = np.where(bounded, space.low.reshape(-1).astype(np.float64), -1)
    high = np.where(bounded, space.high.reshape(-1).astype(np.float64), 1)
    radius = np.where(high > low, (high - low) / 2, 1)
    return ((low + high) / 2).astype(np.float32), radius.astype(np.float32)
