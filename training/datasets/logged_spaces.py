"""The spaces of data that comes with no environment."""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from ...common.spaces import integer_range

HAIR = 0.01
"""The share of its range by which a logged action may overstep a bound, to which it is clipped."""
_FEW = 10
"""So few whole numbers may well be the labels of choices."""


def logged_observations(obs: np.ndarray) -> Box:
    """No bounds, since the future may exceed the logs. Floats are as narrow as they can be."""
    if obs.dtype == np.uint8:
        return Box(0, 255, obs.shape[1:], np.uint8)
    spread = obs.std(axis=0, dtype=float)
    blurred = (abs(obs.mean(axis=0, dtype=float)) > 1000 * spread) & (spread > 0)
    is_wide = obs.dtype.itemsize > 4 and blurred.any()
    return Box(-np.inf, np.inf, obs.shape[1:] or (1,), np.float64 if is_wide else np.float32)


def logged_actions(actions: np.ndarray, discrete: bool | None) -> Any:
    """From the least logged action to the greatest. An array of integers holds choices."""
    low, high = (np.atleast_1d(end(actions, axis=0)) for end in (np.min, np.max))
    if discrete or (discrete is None and actions.dtype.kind != "f"):
        low, high = low.astype(np.int64), high.astype(np.int64)
        if low.size == 1:
            return Discrete((high - low).item() + 1, start=low.item())
        return MultiDiscrete(high - low + 1, start=low)
    if discrete is None and not (actions % 1).any() and len(seen := np.unique(actions)) <= _FEW:
        raise ValueError(
            f"its only actions are {', '.join(f'{x:g}' for x in seen)}. Add columns.discrete=true "
            "if they are choices, or columns.discrete=false if values between them are allowed"
        )
    return Box(low.astype(np.float32), high.astype(np.float32))


def fits_observations(logged: Any, own: Any) -> bool:
    """Whether a space that came from logs can stand for an environment's `own`."""
    is_same_size = own.shape is not None and math.prod(own.shape) == math.prod(logged.shape or [0])
    return isinstance(logged, Box) and is_same_size


def fits_actions(logged: Any, own: Any) -> bool:
    """Whether every logged action is one of the environment's own."""
    if logged.shape is None or logged.shape != own.shape:
        return False
    if isinstance(logged, Box) != isinstance(own, Box):
        return False
    (low, high), (least, most) = (
        (x.low, x.high) if isinstance(x, Box) else integer_range(x) for x in (logged, own)
    )
    slack = HAIR * (most - least) * isinstance(own, Box)
    return bool((low >= least - slack).all() and (high <= most + slack).all())


def one_frame(space: Any) -> Any:
    """The space of which `env.stack` made this one."""
    if isinstance(space, Dict):
        return Dict([(key, one_frame(part)) for key, part in space.items()])
    if isinstance(space, Tuple):
        return Tuple(map(one_frame, space))
    if isinstance(space, MultiBinary):
        return MultiBinary(space.shape[1:] if space.shape[2:] else space.shape[1])
    if isinstance(space, Box):
        return Box(space.low[0], space.high[0], space.shape[1:], space.low.dtype.type)
    if space.shape[1:]:
        return MultiDiscrete(space.nvec[0], space.dtype, start=space.start[0])
    return Discrete(space.nvec[0], start=space.start[0], dtype=space.dtype)
