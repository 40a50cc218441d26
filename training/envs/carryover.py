"""What an environment carries from one episode to the next, which replaying an episode misses.

That is whatever its `state()` returns, and its other attributes.
The latter cannot be restored, but a resumed run can tell that they were lost.
"""

import copy
import enum
import pickle
import random
from collections import deque
from collections.abc import Iterator
from itertools import islice
from types import ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
import xxhash

from ...common.errors import UsageError, blaming
from ...common.nested import attributes_of
from ...common.state import check_state
from .wrappers import is_built_in, layers

_GENERATORS = np.random.Generator | np.random.RandomState | random.Random
_DEPTH, _MAX_ITEMS, _MAX_BYTES, _MAX_VALUES = 3, 32, 2**16, 256
"""Bounds on the look at an environment's attributes, which every reset pays for."""


class Carryover:
    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.is_fresh = True
        """Whether the environment is as its constructor left it, and so has nothing to save."""
        own = [layer for layer in layers(env) if not is_built_in(layer)]
        self.stateful = [x for x in own if _defines(x, "state") and _defines(x, "restore")]
        self._others = [x for x in own if not any(x is other for other in self.stateful)]

    def state(self) -> list[Any] | None:
        """A copy of the `state()` of the environment and of each wrapper that has one."""
        if self.is_fresh or not self.stateful:
            return None
        states = [layer.state() for layer in self.stateful]
        for layer, state in zip(self.stateful, states, strict=True):
            with blaming(f"{type(layer).__name__}.state"):
                check_state({"state": state})
        return copy.deepcopy(states)

    def restore(self, states: list[Any] | None) -> None:
        if states is None:
            return
        try:
            for layer, state in zip(self.stateful, copy.deepcopy(states), strict=True):
                layer.restore(state)
        except Exception as error:
            raise UsageError(f"the environment cannot restore its state: {error!r}") from error
        self.is_fresh = False

    def attributes(self) -> dict[str, str]:
        """The values, by name, in the user's classes that have no `state` and `restore`."""
        found: dict[str, str] = {}
        for layer in self._others:
            members = {**vars(type(layer)), **vars(layer)}
            values = _members(type(layer).__name__, members, _DEPTH)
            found.update(islice(values, _MAX_VALUES))
        return found


def _defines(layer: object, method: str) -> bool:
    return callable(getattr(type(layer), method, None))


def _members(name: str, members: dict[str, Any], depth: int) -> Iterator[tuple[str, str]]:
    for key, value in list(members.items()):
        if not key.startswith(("__", "_np_random")):  # Each reset seeds Gymnasium's generator.
            yield from _values(f"{name}.{key}", value, depth)


def _values(name: str, value: Any, depth: int) -> Iterator[tuple[str, str]]:
    if value is None or isinstance(value, int | float | str | np.generic | enum.Enum):
        yield name, f"{value!s:.40}"
    elif isinstance(value, np.ndarray):
        if value.nbytes <= _MAX_BYTES and not value.dtype.hasobject:
            yield name, xxhash.xxh32_hexdigest(value.tobytes())
    elif isinstance(value, _GENERATORS) and not isinstance(value, random.SystemRandom):
        yield name, xxhash.xxh32_hexdigest(pickle.dumps(value))
    elif isinstance(value, list | tuple | deque | dict | set):
        yield f"len({name})", str(len(value))
        if depth and len(value) <= _MAX_ITEMS and not isinstance(value, set):
            for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
                yield from _values(f"{name}[{key!r:.40}]", item, depth - 1)
    elif depth and not (callable(value) or isinstance(value, ModuleType | gym.Env | gym.Space)):
        yield from _members(name, attributes_of(value), depth - 1)
