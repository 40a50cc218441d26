"""What an environment without a name was made with, so that two of one class are told apart."""

import contextlib
import functools
import inspect
import os
import weakref
from typing import Any

import gymnasium as gym
import numpy as np
import xxhash

from ...common.nested import map_leaves
from .python_envs import Env, Source, checked, module_folder

_FIRST_SEEN: dict[int, list[str]] = {}
"""By the id of an instance, since training may change its attributes."""


def arguments_of(source: Source) -> list[str] | None:
    """Words such as `PendulumEnv.g=10`, or None where a name and `env.kwargs` say everything."""
    if isinstance(source, gym.Env):
        if id(source) not in _FIRST_SEEN:
            _FIRST_SEEN[id(source)] = _of_instance(source)
            weakref.finalize(source, _FIRST_SEEN.pop, id(source))
        return _FIRST_SEEN[id(source)]
    if isinstance(source, functools.partial):
        return _words("", {**{str(i): x for i, x in enumerate(source.args)}, **source.keywords})
    if (
        isinstance(source, str | type)
        or module_folder(source)
        or inspect.signature(source).parameters
    ):
        return None
    with contextlib.closing(checked(source(), "the function")) as env:
        return arguments_of(env)


def _of_instance(env: Env) -> list[str]:
    """Each layer's attributes that are named after its parameters, and what `gym.make` recorded."""
    own, name = vars(env), type(env).__name__
    constructors = filter(None, (vars(cls).get("__init__") for cls in type(env).__mro__))
    keys = (key for function in constructors for key in inspect.signature(function).parameters)
    found = {key: own[x] for key in keys for x in (f"_{key}", key) if x in own and key != "env"}
    if isinstance(env, gym.Wrapper):
        return [name, *_words(f"{name}.", found), *_of_instance(env.env)]
    return _words(f"{name}.", found | (env.spec.kwargs if env.spec else {}))


def _words(prefix: str, arguments: dict[str, Any]) -> list[str]:
    texts = {
        key: str(map_leaves(_plain, x)) for key, x in arguments.items() if key != "render_mode"
    }
    return [f"{prefix}{k}={x if len(x) <= 60 else _digest(x)}" for k, x in sorted(texts.items())]


def _plain(value: Any) -> Any:
    """A value as it would be in another process. Of an object, only its class is certain."""
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return value.tolist() if value.size <= 8 else xxhash.xxh32_hexdigest(value.tobytes())
    if isinstance(value, int | float | str | os.PathLike | None):
        return value
    return getattr(value, "__name__", type(value).__name__)


def _digest(text: str) -> str:
    return xxhash.xxh32_hexdigest(text.encode(errors="replace"))
