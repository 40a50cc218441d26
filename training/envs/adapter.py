"""One environment, made predictable: flat checked observations, plain numbers, seeded episodes."""

import contextlib
import math
import random
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import Space, spaces

from ...common.errors import RunError, blaming
from ...common.spaces import describe_space
from ...memory.toolkit import FLOAT32_MAX, Field
from .info import Info, read_info


class Outcome(NamedTuple):
    next_obs: Any
    reward: float
    terminated: bool
    truncated: bool
    info: Info | None
    """Only of an episode's last step."""


class Observer:
    """Turns raw observations into copies that lie in `space`, which is never a Dict or a Tuple."""

    def __init__(self, raw_space: Space[Any]) -> None:
        describe_space(raw_space)  # Refuses other kinds of space, however deep they lie.
        self.raw_space = raw_space
        nested = isinstance(raw_space, spaces.Dict | spaces.Tuple)
        self.space = spaces.flatten_space(raw_space) if nested else raw_space
        self.field = Field("the observation", self.space)

    def __call__(self, raw: Any) -> Any:
        if self.space is not self.raw_space:
            try:
                raw = spaces.flatten(self.raw_space, raw)
            except (LookupError, TypeError) as error:
                raise ValueError(f"the observation {raw!r:.80} is not in its space") from error
        try:
            checked = self.field.one(raw)
        except ValueError:
            if np.size(raw) != math.prod(self.field.shape) or np.squeeze(raw).ndim > 1:
                raise
            checked = self.field.one(np.reshape(raw, self.field.shape))  # Such as (n, 1) for (n,).
        # A copy, because many environments hand out one array and keep changing it.
        return checked if type(checked) is int else np.array(checked, self.field.dtype)


class Adapter:
    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.env = env
        self.info: Any = None
        """Of the last step, as the environment gave it."""
        with blaming("the environment's observation space"):
            self.observe = Observer(getattr(env, "observation_space", None))  # type: ignore[arg-type]
        self._discrete = isinstance(getattr(env, "action_space", None), spaces.Discrete)

    def reset(self, seed: int) -> Any:
        # Home-made environments often draw from the global generators.
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        result: Any = self.env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise RunError("the environment's reset must return (observation, info)")
        return self._checked(result[0])

    def step(self, action: Any) -> Outcome:
        # A copy, because some environments clip or scale the action in place.
        result: Any = self.env.step(int(action) if self._discrete else np.array(action))
        obs, reward, terminated, truncated, self.info = result
        try:
            reward = float(reward if isinstance(reward, float | int) else np.asarray(reward).item())
        except (TypeError, ValueError) as error:
            raise RunError(f"the environment's reward {reward!r:.80} is not one number") from error
        if not abs(reward) <= FLOAT32_MAX:
            raise RunError(f"the environment's reward is {reward}")
        info = read_info(self.info) if terminated or truncated else None
        return Outcome(self._checked(obs), reward, bool(terminated), bool(truncated), info)

    def replay(self, seed: int, actions: np.ndarray) -> tuple[Any, float] | None:
        """The observation and return after these actions, or None if the episode ended early."""
        obs, total = self.reset(seed), 0.0
        for action in actions:
            obs, reward, terminated, truncated, _ = self.step(action)
            if terminated or truncated:
                return None
            total += reward
        return obs, total

    def close(self) -> None:
        self.env.close()

    def _checked(self, raw: Any) -> Any:
        try:
            return self.observe(raw)
        except ValueError as error:
            raise RunError(f"from the environment, {error}") from error


@contextlib.contextmanager
def own_global_generators() -> Iterator[None]:
    """Leave the global generators as they were, since a training episode may be using them."""
    saved = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(saved[0])
        np.random.set_state(saved[1])  # noqa: NPY002
