"""Putting on the wrappers that `env.wrappers` lists."""

import copy
import inspect
from typing import Any

import gymnasium as gym

from ...common.errors import UsageError
from ..settings.imports import call, find_class

_KEY = "env.wrappers"


def wrap(env: gym.Env[Any, Any], wrapper: str | dict[str, Any]) -> gym.Env[Any, Any]:
    """Settings have only lists. A wrapper gets tuples where it asks for them or refuses a list."""
    options = {"_target_": wrapper} if isinstance(wrapper, str) else dict(wrapper)
    cls = find_class(_KEY, str(options.pop("_target_", "")), gym.Wrapper)
    options = with_tuples(cls, options)
    all_tuples = {name: _as_tuple(value) for name, value in options.items()}
    try:
        wrapped: gym.Env[Any, Any] = call(_KEY, cls, env, **copy.deepcopy(options))
    except (UsageError, TypeError, ValueError, AssertionError):
        if all_tuples == options:
            raise
        wrapped = call(_KEY, cls, env, **all_tuples)
    return wrapped


def with_tuples(maker: Any, options: dict[str, Any]) -> dict[str, Any]:
    """`options`, with a tuple for each list whose parameter has a tuple's annotation or default."""
    wanted = {
        name
        for name, parameter in inspect.signature(maker).parameters.items()
        if isinstance(parameter.default, tuple) or "tuple" in str(parameter.annotation).lower()
    }
    return {name: _as_tuple(x) if name in wanted else x for name, x in options.items()}


def _as_tuple(value: Any) -> Any:
    return tuple(map(_as_tuple, value)) if isinstance(value, list) else value
