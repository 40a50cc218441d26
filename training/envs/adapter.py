"""One environment, made predictable: checked observations, plain numbers, seeded episodes."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym
import numpy as np

from ...common.errors import RunError, UsageError, blaming
from ...memory.fields import FLOAT32_MAX
from .action_format import ActionFormat
from .carryover import Carryover
from .early_warnings import EarlyWarnings
from .factory import is_users, make_env
from .generators import own_global_generators, seed_global_generators
from .info import Info, read_info, read_numbers
from .masks import (
    MaskError,
    check_mask,
    check_own_mask_order,
    has_own_mask,
    in_action_order,
    mask_in,
    mask_method,
)
from .normalizers import Normalizers, RewardTap, Statistics, normalize
from .observation_format import ObservationFormat
from .old_gym import check_reset, check_step

if TYPE_CHECKING:
    from ..settings.schema import EnvSettings


class Outcome(NamedTuple):
    next_obs: Any
    reward: float
    terminated: bool
    truncated: bool
    own_reward: float
    """The reward before any `NormalizeReward`."""
    reward_scale: float
    """What `NormalizeReward` has divided by."""
    statistics: Statistics | None
    info: Info | None
    """The numbers and text in the info of an episode's last step."""
    kept: Info | None
    """The numbers of this step's info that were asked for."""
    warnings: Sequence[str]


class Adapter:
    """Opens the environment that `settings` describe. Every `reset` and `step` goes through one."""

    def __init__(self, settings: "EnvSettings", render_mode: str | None = None) -> None:
        with contextlib.ExitStack() as on_failure:
            self.env = env = make_env(settings, render_mode)
            on_failure.callback(env.close)
            space: Any = getattr(env, "observation_space", None)
            with blaming("the environment's observation space"):
                self.form = ObservationFormat(space, settings.flatten, float64=settings.float64)
            self.actions = actions = ActionFormat(getattr(env, "action_space", None))
            has_choices = actions.is_discrete or actions.is_mixed
            self._obeys_masks = bool(settings.action_mask) and has_choices
            if settings.action_mask is True and not has_choices:
                raise UsageError(
                    f"env.action_mask=true needs discrete actions, not {actions.raw_space}"
                )
            if self._obeys_masks and has_own_mask(space):
                check_own_mask_order(space, actions.raw_space)
            on_failure.pop_all()
        self.info: Any = None
        """The info of the last step or reset, as the environment gave it."""
        self.mask: Any = None
        """The action mask that came with it, unless the observation has its own."""
        self.hands_over_masks = False
        """Whether the caller obeys `mask`. If not, one that `form` has no room for is refused."""
        self.normalization: np.ndarray | None = None
        """What to do in the place of a `NormalizeObservation` that a saved policy expects."""
        self.carryover, self.normalizers = Carryover(env), Normalizers(env)
        rewards = self.normalizers.of_rewards
        self._tap = RewardTap(rewards[-1]) if rewards else None
        self._is_users = is_users(settings.id)
        self._asks_for_mask = self._obeys_masks and not has_own_mask(space)
        self._ignores_late_masks = settings.ignore_late_masks
        self._warnings = EarlyWarnings(space, self.form.flattens)

    def offers_masks(self, seed: int) -> bool:
        """Whether the environment gives action masks. Finding out may take a reset."""
        if not self._asks_for_mask:
            return self._obeys_masks
        with own_global_generators(), self.normalizers.frozen(self.normalizers.state()):
            self._seeded_reset(seed)
            return self._offered_mask() is not None

    def use_masks(self) -> None:
        """From now on each observation comes with its mask."""
        if not self.form.mask_size:
            self.form = self.form.with_masks(self.actions.mask_size())

    def reset(self, seed: int, statistics: Statistics | None = None) -> Any:
        self.normalizers.restore(statistics)
        return self._checked(self._seeded_reset(seed))

    def step(self, action: Any, kept: Sequence[str] = ()) -> Outcome:
        result = self.env.step(self.actions.one(action))
        raw, reward, terminated, truncated, self.info = check_step(result)
        own_reward = reward = _checked_reward(reward)
        obs, scale, statistics = self._checked(raw), 1.0, None
        if self.normalizers:
            self.normalizers.settle()
            scale, statistics = self.normalizers.reward_scale(), self.normalizers.state()
        if self._tap is not None:
            own_reward = _checked_reward(self._tap.take())
        terminated, truncated = bool(terminated), bool(truncated)
        info = read_info(self.info) if terminated or truncated else None
        numbers = read_numbers(self.info, kept) if kept else None
        notes = self._warnings.add(raw) if self._warnings.steps_left else ()
        return Outcome(
            obs, reward, terminated, truncated, own_reward, scale, statistics, info, numbers, notes
        )

    def close(self) -> None:
        if self._tap is not None:
            self._tap.remove()  # The environment may be a caller's.
        self.env.close()

    def _seeded_reset(self, seed: int) -> Any:
        seed_global_generators(seed)
        if self._is_users:  # Many forget to pass the seed on to Gymnasium, or take none.
            gym.Env.reset(self.env.unwrapped, seed=seed)
        raw, self.info = check_reset(self.env.reset(seed=seed))
        self.carryover.is_fresh = False
        self._mask_method = mask_method(self.env) if self._asks_for_mask else None
        if self._tap is not None:
            self._tap.take()
        return raw

    def _offered_mask(self) -> Any:
        mask = mask_in(self.info)
        return self._mask_method() if mask is None and self._mask_method else mask

    def _checked(self, raw: Any) -> Any:
        has_use = self.form.mask_size or self.hands_over_masks or not self._ignores_late_masks
        self.mask = self._offered_mask() if self._asks_for_mask and has_use else None
        try:
            if self.normalization is not None:
                raw = normalize(raw, self.normalization)
            if self.mask is not None:
                self.mask = in_action_order(self.mask, self.actions.raw_space)
            if self.mask is not None and not self.form.mask_size:
                size = self.actions.mask_size()
                if not self.hands_over_masks:
                    raise UsageError(
                        "the environment now gives an action mask, but its first reset gave none, "
                        "so this run has no room for masks. Start a run with env.action_mask=true "
                        "to obey them, or with env.action_mask=false to ignore them"
                    )
                self.mask = check_mask(self.mask, size)
            return self.form(raw, self.mask)
        except ValueError as error:
            way_out = ". env.action_mask=false ignores masks" * isinstance(error, MaskError)
            raise RunError(f"from the environment, {error}{way_out}") from error


def _checked_reward(reward: Any) -> float:
    try:
        number = float(reward if isinstance(reward, (float, int)) else np.asarray(reward).item())
    except (TypeError, ValueError) as error:
        raise RunError(f"the environment's reward {reward!r:.80} is not one number") from error
    if not abs(number) <= FLOAT32_MAX:
        raise RunError(f"the environment's reward is {number}")
    return number
