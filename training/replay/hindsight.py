"""`memory=her`: finding an environment's goal interface, and wrapping a memory with it."""

import contextlib
from typing import Any

import gymnasium as gym

from ...common.errors import UsageError, blaming
from ...memory import Hindsight, Memory
from ...memory.goals import has_goals
from ..envs.factory import make_env
from ..settings.schema import EnvSettings, HindsightSettings


def is_goal_environment(settings: EnvSettings) -> bool:
    with contextlib.closing(make_env(settings)) as env:
        return _what_it_lacks(env) is None


def _what_it_lacks(env: gym.Env[Any, Any]) -> str | None:
    """Why hindsight cannot work in `env`, if it cannot."""
    if not has_goals(space := getattr(env, "observation_space", None)):
        return f"its observation space is {space}"
    return None if env.has_wrapper_attr("compute_reward") else "it has no compute_reward"


def in_hindsight(memory: Memory, env: gym.Env[Any, Any], options: HindsightSettings) -> Hindsight:
    if lack := _what_it_lacks(env):
        raise UsageError(
            "memory=her needs a goal environment, with achieved_goal and desired_goal in a Dict "
            f"observation and a method compute_reward(achieved, desired, info), but {lack}"
        )

    frames = env.get_wrapper_attr("stack_size") if env.has_wrapper_attr("stack_size") else 1
    with blaming("memory=her"):
        return Hindsight(
            memory, _method(env, "compute_reward"), _method(env, "compute_terminated"),
            strategy=options.strategy, share=options.share, space=env.observation_space,
            frames=frames,
        )  # fmt: skip


def _method(env: gym.Env[Any, Any], name: str) -> Any:
    if not env.has_wrapper_attr(name):
        return None
    method = env.get_wrapper_attr(name)

    def call(achieved: Any, desired: Any, info: dict[str, Any]) -> Any:
        try:
            return method(achieved, desired, info)
        except NotImplementedError as error:
            if name == "compute_reward":
                raise UsageError("memory=her: compute_reward is not implemented") from error
            raise
        except KeyError as error:
            keys = ",".join([*info, *map(str, error.args[:1])])
            raise UsageError(
                f"{name} looked for {error}. If that is a number in info, keep it with each step: "
                f"'memory.hindsight.info=[{keys}]'"
            ) from error

    return call
