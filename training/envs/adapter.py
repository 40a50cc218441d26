"""One environment, made predictable: flat checked observations, plain numbers, seeded episodes."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ...common.errors import RunError, blaming
from ...memory.toolkit import FLOAT32_MAX
from .info import Info, read_info
from .making import check_reset
from .observer import Observer


class Outcome(NamedTuple):
    next_obs: Any
    reward: float
    terminated: bool
    truncated: bool
    info: Info | None
    """Only of an episode's last step."""


class Adapter:
    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.env = env
        self.info: Any = None
        """Of the last step, as the environment gave it."""
        with blaming("the environment's observation space"):
            self.observe = Observer(getattr(env, "observation_space", None), True)  # type: ignore[arg-type]
        self._discrete = isinstance(getattr(env, "action_space", None), spaces.Discrete)

    def reset(self, seed: int) -> Any:
        # Home-made environments often draw from the global generators.
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        return self._checked(check_reset(self.env.reset(seed=seed))[0])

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
