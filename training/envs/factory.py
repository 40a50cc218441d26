"""Making the environment that the settings describe."""

import contextlib
import copy
import inspect
import sys
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from ...common.errors import RunError, UsageError, blaming, suggest
from ..optional_packages import naming_extras
from ..settings import catalog
from ..settings.imports import call, find_class, find_module
from . import old_gym
from .frame_stack import Stacked
from .python_envs import FROM_PYTHON, SUPPLY, Borrowed, checked, supplied
from .registry import find_id
from .wrapping import with_tuples, wrap

if TYPE_CHECKING:
    from ..settings.schema import EnvSettings


def canonical_id(name: str) -> str:
    """The registered id that `name` means: in any case, and the newest version if it has none."""
    if _is_users(name):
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
    if (supply := SUPPLY.get()) and (spare := supply.take_spare((settings, render_mode))):
        return spare
    kwargs, wrappers = copy.deepcopy((settings.kwargs, settings.wrappers))  # It may change them.
    if render_mode:
        kwargs["render_mode"] = render_mode
    with naming_extras(), old_gym.naming_old_gym(settings.id), contextlib.ExitStack() as on_failure:
        env = _construct(settings.id, kwargs, settings.time_limit)
        on_failure.callback(env.close)
        if _is_users(settings.id):
            _tolerate_habits(env.unwrapped)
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
    """The action space. Where a run follows, it takes this instance and need not open another."""
    env = make_env(settings)
    actions = getattr(env, "action_space", None)
    if (supply := SUPPLY.get()) is None:
        env.close()
    else:
        supply.spare = (settings, None), env
    return actions


def time_limit(env: gym.Env[Any, Any]) -> int | None:
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            return int(env._max_episode_steps)
        env = env.env
    return None


def check_reset(result: Any) -> tuple[Any, dict[str, Any]]:
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise RunError(f"the environment's reset must return (observation, info). {old_gym.ADVICE}")
    return result


def _is_users(env_id: str) -> bool:
    return ":" in env_id or env_id.endswith(FROM_PYTHON)


def _own_source(env_id: str) -> Any:
    """The class, function or instance that an id stands for. A registered id has none."""
    if env_id.endswith(FROM_PYTHON):
        return supplied(env_id)
    module_name, _, name = env_id.rpartition(":")
    found = getattr(find_module("env", module_name), name, None) if module_name else None
    if inspect.isclass(found):
        old_gym.check_not_old(env_id, found)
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
    if (source := _own_source(env_id)) is not None:
        if isinstance(source, gym.Env):
            env = _borrow(source, kwargs)
        else:
            env = checked(call("env.kwargs", source, **with_tuples(source, kwargs)), env_id)
        if limit and (own := time_limit(env)) and own < limit:
            env.close()
            raise UsageError(f"env.time_limit={limit}: {env_id} ends its episodes at {own} steps")
        return gym.wrappers.TimeLimit(env, limit) if limit else env
    module_name, _, name = env_id.rpartition(":")
    name = canonical_id(name)
    try:
        return gym.make(name, max_episode_steps=limit, disable_env_checker=True, **kwargs)
    except TypeError as error:
        if "argument" not in str(error):
            raise
        raise UsageError(f"env.kwargs: {str(error).partition(' was raised')[0]}") from error
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError):
            raise
        raise UsageError(f"env={name}: {error}") from error  # A version that Gymnasium has retired.
    except (LookupError, ValueError, AssertionError) as error:
        if module_name or not kwargs:  # The user's own code, whose traceback helps.
            raise
        raise UsageError(f"env.kwargs: {name} fails on {kwargs} with {error!r}") from error


def _tolerate_habits(env: gym.Env[Any, Any]) -> None:
    """Meet the habits of home-made environments here, before some wrapper trips over them."""
    reset, step = env.reset, env.step
    accepted = inspect.signature(reset).parameters
    takes_all = any(option.kind is option.VAR_KEYWORD for option in accepted.values())

    def seeded_reset(**kwargs: Any) -> Any:  # Gymnasium's checker looks for this very name.
        gym.Env.reset(env, seed=kwargs.get("seed"))  # Many forget to pass it on, or take none.
        return check_reset(reset(**{k: x for k, x in kwargs.items() if takes_all or k in accepted}))

    def first_step(action: Any) -> Any:
        vars(env)["step"] = step
        result: Any = step(action)
        if not isinstance(result, tuple) or len(result) != 5:
            raise RunError(
                "the environment's step must return "
                "(observation, reward, terminated, truncated, info). " + old_gym.ADVICE
            )
        return result

    vars(env).update(reset=seeded_reset, step=first_step)
