"""Environments that a Python caller hands over: a class, a function, or an instance."""

import contextlib
import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym

from ...common.errors import UsageError
from .old_gym import check_not_old

Env = gym.Env[Any, Any]
Source = str | Env | Callable[..., Env]
FROM_PYTHON = " (from Python)"
"""Ends the id of an environment that cannot be imported by name."""


@dataclass
class EnvSource:
    """Where one call of `train` or `evaluate` gets environments that it does not make by name."""

    source: Source | None
    spare: tuple[object, Env] | None = None
    """An instance that was opened to read its action space, and its settings, for the run."""

    def take_spare(self, settings: object) -> Env | None:
        """The spare if it has these settings. If not it is closed: there may be room for one."""
        spare, self.spare = self.spare, None
        if spare is None:
            return None
        if spare[0] == settings:
            return spare[1]
        spare[1].close()
        return None


ENV_SOURCE: ContextVar[EnvSource | None] = ContextVar("supply", default=None)


@contextlib.contextmanager
def using_source(source: Source | None) -> Iterator[None]:
    token = ENV_SOURCE.set(current := EnvSource(source))
    try:
        yield
    finally:
        ENV_SOURCE.reset(token)
        current.take_spare(None)


def source_of(env_id: str) -> Env | Callable[..., Env]:
    current = ENV_SOURCE.get()
    if current is None or current.source is None or isinstance(current.source, str):
        raise UsageError(
            f"{env_id.removesuffix(FROM_PYTHON)} cannot be imported by name, so pass it again "
            'from Python: train(env, {"resume": folder}) or evaluate(folder, env=env)'
        )
    return current.source


def name_of(source: Source) -> str:
    """The `env.id` of `source`: `module:name` where another process could import that."""
    if isinstance(source, str):
        return source
    if isinstance(source, gym.Env):
        name = source.spec.id if source.spec else type(source.unwrapped).__name__
        return re.sub(r"[^\w-]", "-", name) + FROM_PYTHON
    check_not_old(getattr(source, "__name__", type(source).__name__), source)
    check_not_vector("this", source)
    if not callable(source):
        raise UsageError(
            "the environment must be a preset, an id, a gymnasium.Env, its class, or a function "
            f"that makes one, not {source!r:.80}"
        )
    if module_folder(source) is not None:
        return f"{source.__module__}:{source.__name__}"
    function = source.func if isinstance(source, functools.partial) else source
    name = getattr(function, "__name__", type(function).__name__)
    if name == "<lambda>" and not inspect.signature(source).parameters:
        with contextlib.closing(checked(source(), "the function")) as env:
            return name_of(env)  # So that two lambdas are not taken for the same environment.
    return str(name).strip("<>") + FROM_PYTHON


def module_folder(source: Source) -> Path | None:
    """The folder from which its module is imported, or None if it cannot be found by name."""
    module = sys.modules.get(getattr(source, "__module__", ""))
    file = getattr(module, "__file__", None)
    if module is None or file is None or module.__name__ in ("__main__", "__mp_main__"):
        return None
    if getattr(module, getattr(source, "__name__", ""), None) is not source:
        return None
    return Path(file).absolute().parents[module.__name__.count(".") + hasattr(module, "__path__")]


def checked(made: object, maker: str) -> Env:
    check_not_old(f"what {maker} returned", made)
    check_not_vector(f"what {maker} returned", made)
    if not isinstance(made, gym.Env):
        raise UsageError(f"env: {maker} returned {made!r:.80}, which is not a gymnasium.Env")
    return made


def check_not_vector(name: str, env: object) -> None:
    """`env` is an instance or a class. Stable-Baselines3's vector environments have `step_wait`."""
    cls = env if isinstance(env, type) else type(env)
    if issubclass(cls, gym.vector.VectorEnv) or (
        hasattr(cls, "step_wait") and not issubclass(cls, gym.Env)
    ):
        raise UsageError(
            f"env: {name} is a vector environment, but Relive makes the copies itself. Give it the "
            "id, the class or a function of a single one, with num_envs=8 and subprocesses=true"
        )
