"""Action masks: where an environment offers them, and the one form in which they are stored."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from ...common.errors import UsageError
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
    return info.get(KEY) if isinstance(info, (dict, Mapping)) else None


def mask_method(env: gym.Env[Any, Any]) -> Callable[[], Any] | None:
    method = env.get_wrapper_attr(METHOD) if env.has_wrapper_attr(METHOD) else None
    return method if callable(method) else None


def in_action_order(mask: Any, actions: Any) -> Any:
    """One array, from a mask that is nested as a Tuple or Dict action is."""
    if isinstance(mask, Mapping):
        if not (isinstance(actions, Dict) and mask.keys() == actions.keys()):
            raise MaskError(f"the action mask has the keys {list(mask)}, unlike {actions}")
        pieces = [in_action_order(mask[key], part) for key, part in actions.items()]
    elif isinstance(actions, Tuple) and isinstance(mask, tuple | list):
        parts = actions.spaces if len(mask) == len(actions) else [None] * len(mask)
        pieces = [*map(in_action_order, mask, parts)]
    elif isinstance(mask, tuple | list) and any(map(np.ndim, mask)):  # One for each dimension.
        pieces = [*mask]
    else:
        return mask
    return np.concatenate([*map(np.ravel, pieces)])


def check_own_mask_order(observations: Any, actions: Any) -> None:
    """An observation's own mask is read in the order of its space."""

    def names(space: Any) -> list[Any]:
        routes = (tuple(k for k in route if isinstance(k, str)) for route, _ in list_parts(space))
        return [*dict.fromkeys(filter(None, routes))]

    if names(actions) and names(observations[KEY]) not in ([], names(actions)):
        raise UsageError(f"obs[{KEY!r}] must have the keys of {actions}, in the same order")


def check_mask(mask: Any, size: int) -> np.ndarray:
    """A mask of shape (size,), from one array. None allows all."""
    if mask is None:
        return np.ones(size, np.int8)
    values = np.ravel(mask)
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
