"""One environment, made predictable: checked observations, plain numbers, seeded episodes."""

import contextlib
import random
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete

from ...common.errors import RunError, blaming
from ...memory.fields import FLOAT32_MAX
from .early_warnings import EarlyWarnings
from .info import Info, read_info, read_numbers
from .masks import MASKABLE, has_own_mask, mask_size, offered_mask
from .normalizers import Normalizers, RewardTap, Statistics
from .observation_format import Form
from .old_gym import check_reset, check_step


class Extra(NamedTuple):
    """What only some steps have to say."""

    own_reward: float
    """From before any `NormalizeReward`."""
    info: Info | None
    """Of an episode's last step."""
    statistics: Statistics | None
    notes: list[str]
    kept: Info
    """The numbers of the step's info that were asked for."""


class Outcome(NamedTuple):
    next_obs: Any
    reward: float
    terminated: bool
    truncated: bool
    extra: Extra | None


class Adapter:
    def __init__(self, env: gym.Env[Any, Any], flatten: bool, is_users: bool) -> None:
        self.env, self._seeds_itself = env, is_users
        self.info: Any = None
        """Of the last step or reset, as the environment gave it."""
        with blaming("the environment's observation space"):
            self.form = Form(getattr(env, "observation_space", None), flatten)  # type: ignore[arg-type]
        self.normalizers = found = Normalizers(env)
        self._tap = RewardTap(found.of_rewards[-1]) if found.of_rewards else None
        self._discrete = isinstance(getattr(env, "action_space", None), Discrete)
        self.takes_masks = isinstance(getattr(env, "action_space", None), MASKABLE)
        self._warnings = EarlyWarnings(self.form.raw_space, self.form.flattens)
        self._asks_for_mask, self._always_extra = False, True

    def offers_masks(self) -> bool:
        """Whether it follows one of the three conventions. Finding out may take a reset."""
        if not self.takes_masks:
            return False
        if has_own_mask(self.form.raw_space):
            return True
        with own_global_generators(), self.normalizers.frozen(self.normalizers.state()):
            self._seeded_reset(0)
            return offered_mask(self.env, self.info) is not None

    def use_masks(self, offered: bool) -> None:
        """From now on, if they are `offered`, each observation comes with its mask."""
        self._warnings.expects_no_mask = not offered
        if offered and not self.form.mask_size:
            size = mask_size(self.env.action_space)
            self.form = Form(self.form.raw_space, self.form.flattens, size)
            self._asks_for_mask = not self.form.reads_own_mask

    def reset(self, seed: int, statistics: Statistics | None = None) -> Any:
        self.normalizers.restore(statistics)
        return self._checked(self._seeded_reset(seed))

    def step(self, action: Any, kept: Sequence[str] = ()) -> Outcome:
        # A copy, because some environments clip or scale the action in place.
        result = check_step(self.env.step(int(action) if self._discrete else np.array(action)))
        raw, reward, terminated, truncated, self.info = result
        try:
            reward = float(reward if isinstance(reward, float | int) else np.asarray(reward).item())
        except (TypeError, ValueError) as error:
            raise RunError(f"the environment's reward {reward!r:.80} is not one number") from error
        if not abs(reward) <= FLOAT32_MAX:
            raise RunError(f"the environment's reward is {reward}")
        obs, terminated, truncated = self._checked(raw), bool(terminated), bool(truncated)
        ended = terminated or truncated
        extra = (
            self._extra(raw, reward, ended, kept) if ended or kept or self._always_extra else None
        )
        return Outcome(obs, reward, terminated, truncated, extra)

    def replay(
        self, seed: int, statistics: Statistics | None, actions: np.ndarray
    ) -> tuple[Any, float] | None:
        """The observation and return after these actions, or None if the episode ended early."""
        obs, total = self.reset(seed, statistics), 0.0
        for action in actions:
            obs, reward, terminated, truncated, extra = self.step(action)
            if terminated or truncated:
                return None
            total += reward if extra is None else extra.own_reward
        return obs, total

    def close(self) -> None:
        if self._tap is not None:
            self._tap.remove()  # The environment may be a caller's.
        self.env.close()

    def _seeded_reset(self, seed: int) -> Any:
        # Home-made environments often draw from the global generators.
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if self._seeds_itself:  # Many forget to pass the seed on, or take none.
            gym.Env.reset(self.env.unwrapped, seed=seed)
        raw, self.info = check_reset(self.env.reset(seed=seed))
        if self._tap is not None:
            self._tap.take()
        return raw

    def _checked(self, raw: Any) -> Any:
        mask = offered_mask(self.env, self.info) if self._asks_for_mask else None
        try:
            return self.form(raw, mask)
        except ValueError as error:
            way_out = ". env.action_mask=false ignores masks" * ("action mask" in str(error))
            raise RunError(f"from the environment, {error}{way_out}") from error

    def _extra(self, raw: Any, reward: float, ended: bool, kept: Sequence[str]) -> Extra:
        notes = self._warnings.add(raw, self.info) if self._warnings.steps_left else []
        self._always_extra = bool(self._warnings.steps_left or self.normalizers)
        self.normalizers.settle()
        return Extra(
            reward if self._tap is None else self._tap.take(),
            read_info(self.info) if ended else None,
            self.normalizers.state(),
            notes,
            read_numbers(self.info, kept),
        )


@contextlib.contextmanager
def own_global_generators() -> Iterator[None]:
    """Leave the global generators as they were, since a training episode may be using them."""
    saved = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(saved[0])
        np.random.set_state(saved[1])  # noqa: NPY002
