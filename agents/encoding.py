"""Between an environment's own units and what a network reads and writes."""

import math
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, MultiBinary

from ..common.compiled import kernel
from ..common.spaces import integer_range

MIN_IMAGE_SIDE = 8


class Encoder:
    """Turns a batch of observations into a network's input.

    Discrete values become one-hot and other arrays flat float32, with bytes divided by their upper
    bound. Images stay as they are, channels first, so that bytes are what travels to a GPU.
    With `scale`, each float that has finite bounds is mapped to -1..1.
    """

    def __init__(self, space: Space[Any], scale: bool) -> None:
        self.image = _image_shape(space)
        """(channels, height, width), or None."""
        self.size = math.prod(space.shape or ())
        self.peak = 1.0
        """What the network divides an image by."""
        self._offsets: np.ndarray | None = None
        self._affine: tuple[np.ndarray, np.ndarray] | None = None
        if isinstance(space, Box):
            if space.dtype == np.uint8:
                self.peak = max(1.0, float(space.high.max()))
                self._affine = (
                    np.zeros(self.size, np.float32),
                    np.full(self.size, self.peak, np.float32),
                )
            elif scale:
                self._affine = _centre_and_radius(space)
        elif not isinstance(space, MultiBinary):
            low, high = (bound.reshape(-1) for bound in integer_range(space))
            ends = np.cumsum(high - low + 1)
            self._offsets, self.size = ends - 1 - high, int(ends[-1])

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        if self.image is not None:
            if obs.ndim == 4 and obs.shape[1:] != self.image:
                return obs.transpose(0, 3, 1, 2)
            return obs.reshape(-1, *self.image)
        flat = obs if obs.ndim == 2 else obs.reshape(len(obs), -1)
        if self._offsets is not None:
            one_hot = np.zeros((len(obs), self.size), np.float32)
            one_hot[np.arange(len(obs))[:, None], flat + self._offsets] = 1
            return one_hot
        flat = np.ascontiguousarray(flat, np.float32)
        return flat if self._affine is None else _to_unit(flat, *self._affine)


class ActionScale:
    """Between a bounded Box and the flat -1..1 in which actors and their noise work."""

    def __init__(self, space: Box) -> None:
        self.shape, self.size = space.shape, math.prod(space.shape)
        self._centre, self._radius = _centre_and_radius(space)
        self._bounds = np.array([space.low, space.high], np.float64).reshape(2, -1)
        self._dtype = np.dtype(space.dtype)

    def to_unit(self, actions: np.ndarray) -> np.ndarray:
        flat = np.ascontiguousarray(actions.reshape(len(actions), -1), np.float32)
        return _to_unit(flat, self._centre, self._radius)

    def to_env(self, unit: np.ndarray) -> np.ndarray:
        """Actions that the space contains, even where `unit` is out of range."""
        actions = _from_unit(unit, self._bounds)
        if self._dtype.kind != "f":
            actions = np.rint(actions)
        actions = actions.astype(self._dtype)
        return actions if len(self.shape) == 1 else actions.reshape(-1, *self.shape)


@kernel
def _to_unit(rows: np.ndarray, centre: np.ndarray, radius: np.ndarray) -> np.ndarray:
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


def _centre_and_radius(space: Box) -> tuple[np.ndarray, np.ndarray]:
    bounded = is_bounded(space)
    low = np.where(bounded, space.low.reshape(-1).astype(np.float64), -1)
    high = np.where(bounded, space.high.reshape(-1).astype(np.float64), 1)
    radius = np.where(high > low, (high - low) / 2, 1)
    return ((low + high) / 2).astype(np.float32), radius.astype(np.float32)


def _image_shape(space: Space[Any]) -> tuple[int, int, int] | None:
    """An image is a Box of three axes, channels on the shorter end, or of two axes of bytes."""
    if not isinstance(space, Box):
        return None
    if len(space.shape) == 2 and space.dtype == np.uint8:
        channels, (height, width) = 1, space.shape
    elif len(space.shape) != 3:
        return None
    elif space.shape[0] <= space.shape[2]:
        channels, height, width = space.shape
    else:
        height, width, channels = space.shape
    return (channels, height, width) if min(height, width) >= MIN_IMAGE_SIDE else None
