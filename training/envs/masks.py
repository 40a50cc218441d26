"""Action masks: where an environment offers them, and the one form in which they are stored."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiBinary, MultiDiscrete

from ...common.nested import list_parts
from ...common.spaces import integer_range

KEY, METHOD = "action_mask", "action_masks"
MASKABLE = Discrete | MultiDiscrete | MultiBinary


class MaskError(ValueError):
    """An action mask has the wrong size or values."""


def mask_size(actions: gym.Space[Any]) -> int:
    """A mask has a flag for each value of each of the action's dimensions in turn."""
    low, high = integer_range(actions)
    return int((high - low + 1).sum())


def has_own_mask(observations: gym.Space[Any]) -> bool:
    return isinstance(observations, Dict) and KEY in observations.spaces


def mask_in(info: Any) -> Any:
    return info.get(KEY) if isinstance(info, Mapping) else None


def mask_method(env: gym.Env[Any, Any]) -> Callable[[], Any] | None:
    method = env.get_wrapper_attr(METHOD) if env.has_wrapper_attr(METHOD) else None
    return method if callable(method) else None


def check_mask(mask: Any, size: int) -> np.ndarray:
    """A mask of shape (size,), from one array or one for each dimension. None allows all."""
    if mask is None:
        return np.ones(size, np.int8)
    in_pieces = isinstance(mask, tuple | list) and any(map(np.ndim, mask))
    values = np.concatenate([*map(np.ravel, mask)]) if in_pieces else np.ravel(mask)
    if len(values) != size or values.dtype.kind not in "biuf" or (values != (values != 0)).any():
        raise MaskError(
            f"the action mask must be {size} zeros and ones, one for each value of the action, "
            f"not {mask!r:.80}"
        )
    return values.astype(np.int8)


def own_masks(batch: Any, size: int) -> np.ndarray:
    """(n, size) from the observations' own `action_mask`. Of a stack of masks, the newest."""
    parts = [np.asarray(part) for _, part in list_parts(batch[KEY])]
    if sum(np.prod(part.shape[1:]) for part in parts) > size and all(x.ndim > 2 for x in parts):
        parts = [part[:, -1] for part in parts]
    return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
