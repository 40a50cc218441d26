"""Making the environment that the settings describe."""

import contextlib
import copy
import inspect
import sys
from typing import TYPE_CHECKING, Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from ...common.errors import UsageError, blaming, suggest
from ..optional_packages import naming_extras
from ..settings import catalog
from ..settings.imports import call, find_class, find_module
from . import old_gym
from .action_format import ActionFormat
from .python_envs import ENV_SOURCE, FROM_PYTHON, check_not_vector, checked, source_of
from .registry import find_id
from .wrappers import (
    Borrowed,
    Conforming,
    Stacked,
    layers,
    refused_reset_arguments,
    with_tuples,
    wrap,
)

if TYPE_CHECKING:
    from ..settings.schema import EnvSettings


def canonical_id(name: str) -> str:
    """The registered id that `name` means: in any case, and the newest version if it has none."""
    if is_users(name):
        return name
    if found := find_id(name):
        return found
    old_gym.check_not_registered(name)
    raise UsageError(
        f"env={name} is unknown.{suggest(name, [*gym.registry])} If a package registers it, name "
        f"the module that you would import, as in env=MODULE:{name}. Otherwise give another "
        "Gymnasium id, your own module:Class or module:function, or a preset: "
        f"{', '.join(catalog.names('env'))}"
    )


def make_env(settings: "EnvSettings", render_mode: str | None = None) -> gym.Env[Any, Any]:
    if (current := ENV_SOURCE.get()) and (spare := current.take_spare((settings, render_mode))):
        return spare
    kwargs, wrappers = copy.deepcopy((settings.kwargs, settings.wrappers))  # It may change them.
    if render_mode:
        kwargs["render_mode"] = render_mode
    with naming_extras(), old_gym.naming_old_gym(settings.id), contextlib.ExitStack() as on_failure:
        env = _construct(settings.id, kwargs, settings.time_limit)
        on_failure.callback(env.close)
        for wrapper in wrappers:
            env = wrap(env, wrapper)
        for kind in ("observation_space", "action_space"):
            old_gym.check_not_old(f"the {kind} of {settings.id}", getattr(env, kind, None))
        if settings.stack > 1:
            with blaming("env.stack"):
                env = Stacked(env, settings.stack)
        if render_mode and render_mode not in env.metadata.get("render_modes", ()):
            raise UsageError(
                f"{settings.id} cannot be shown: it has no {render_mode!r} render mode"
            )
        on_failure.pop_all()
    return env


def peek_at_actions(settings: "EnvSettings") -> object:
    """The agent's action space. Where a run follows, it takes this instance and opens no other."""
    env = make_env(settings)
    actions = getattr(env, "action_space", None)
    if (current := ENV_SOURCE.get()) is None:
        env.close()
    else:
        current.spare = (settings, None), env
    return ActionFormat(actions).space


def time_limit(env: gym.Env[Any, Any]) -> int | None:
    limits = (x._max_episode_steps for x in layers(env) if isinstance(x, gym.wrappers.TimeLimit))
    return next(map(int, limits), None)


def is_users(env_id: str) -> bool:
    """Whether the id names a module or a Python object, rather than a registered id alone."""
    return ":" in env_id or env_id.endswith(FROM_PYTHON)


def _own_source(env_id: str) -> Any:
    """The class, function or instance that an id stands for. A registered id has none."""
    if env_id.endswith(FROM_PYTHON):
        return source_of(env_id)
    module_name, _, name = env_id.rpartition(":")
    found = getattr(find_module("env", module_name), name, None) if module_name else None
    if inspect.isclass(found):
        old_gym.check_not_old(env_id, found)
        check_not_vector(env_id, found)
        return find_class("env", env_id, gym.Env)
    if inspect.isroutine(found) and module_name.partition(".")[0] in sys.stdlib_module_names:
        raise UsageError(f"env: {env_id} is Python's own, and makes no environment")
    return found if callable(found) else None


def _borrow(env: gym.Env[Any, Any], kwargs: dict[str, Any]) -> gym.Env[Any, Any]:
    if kwargs.pop("render_mode", env.render_mode) != env.render_mode:
        raise UsageError("an instance can only be shown if it was made with that render_mode")
    if kwargs:
        raise UsageError("env.kwargs cannot change an instance. Pass its class, or a function")
    return Borrowed(env)


def _construct(env_id: str, kwargs: dict[str, Any], limit: int | None) -> gym.Env[Any, Any]:
    if (source := _own_source(env_id)) is None:
        return _with_usual_reset(_make_registered(env_id, kwargs, limit))
    if isinstance(source, gym.Env):
        env = _borrow(source, kwargs)
    else:
        env = checked(call("env.kwargs", source, **with_tuples(source, kwargs)), env_id)
    if limit and (own := time_limit(env)) and own < limit:
        env.close()
        raise UsageError(f"env.time_limit={limit}: {env_id} ends its episodes at {own} steps")
    env = _with_usual_reset(env)
    return gym.wrappers.TimeLimit(Conforming(env), limit) if limit else env


def _make_registered(env_id: str, kwargs: dict[str, Any], limit: int | None) -> gym.Env[Any, Any]:
    spec = gym.spec(canonical_id(env_id.rpartition(":")[2]))
    if spec.entry_point is None:  # It has only a vector_entry_point.
        check_not_vector(env_id, gym.vector.VectorEnv)
    try:
        entry = spec.entry_point
        if (creator := load_env_creator(entry) if isinstance(entry, str) else entry) is not None:
            old_gym.check_not_old(env_id, creator)
            check_not_vector(env_id, creator)
            try:
                inspect.signature(creator).bind(**spec.kwargs | kwargs)
            except TypeError as error:
                raise UsageError(f"env.kwargs: {spec.id}: {error}") from error
        return gym.make(spec.id, max_episode_steps=limit, disable_env_checker=True, **kwargs)
    except ModuleNotFoundError:
        raise
    except ImportError as error:  # A version that Gymnasium has retired.
        raise UsageError(f"env={spec.id}: {error}") from error
    except (LookupError, TypeError, ValueError, AssertionError) as error:
        if is_users(env_id) or not kwargs:  # The user's own code, whose traceback helps.
            raise
        raise UsageError(f"env.kwargs: {spec.id} fails on {kwargs} with {error!r}") from error


def _with_usual_reset(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """Wrappers pass `seed` and `options` to `reset`, and a home-made one may not take them."""
    *wrappers, inner = layers(env)
    if not refused_reset_arguments(inner) or (wrappers and isinstance(wrappers[-1], Conforming)):
        return env
    if not wrappers:
        return Conforming(inner)
    wrappers[-1].env = Conforming(inner)
    return env
