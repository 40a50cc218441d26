"""A saved policy, as its user meets it: from the environment's observations to its actions."""

import contextlib
import copy
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Tuple

from ...agents import Policy
from ...agents.networks.policy import OtherNetworkError
from ...common.checks import whole
from ...common.disk import reading
from ...common.errors import RefusedError, UsageError
from ...common.nested import is_nested, list_parts, map_parts, part_at
from ...common.spaces import build_space, describe_space
from ...common.state import State, load_tensors
from ..datasets.logged_spaces import fits_actions, fits_observations
from ..envs.action_format import ActionFormat
from ..envs.adapter import Adapter
from ..envs.masks import check_mask, in_action_order
from ..envs.normalizers import Normalizers, RawCheck, Statistics, normalize
from ..envs.observation_format import ObservationFormat, as_batch

Builder = Callable[[State], Policy]
NEEDS_WRAPPERS = (
    "the wrappers after this run's NormalizeObservation keep its policy from normalizing "
    "observations itself"
)
_ADDED: State = {
    "flatten": True,
    "mask_size": 0,
    "float64": False,
    "stack": 1,
    "logged_spaces": False,
    "wrapper_statistics": None,
    "wrapper_normalization": None,
    "wrapper_raw_bounds": None,
}
"""How a policy took its observations before these keys were saved."""


class PolicyFile:
    """What a saved policy says about itself. Reading it builds no network."""

    def __init__(self, source: Path | State) -> None:
        self._state = state = load_tensors(source, "policy") if isinstance(source, Path) else source
        with _reading(source):
            state = _ADDED | {"raw_action_space": state["action_space"]} | state
            self.action_space = build_space(state["raw_action_space"])
            self.actions = ActionFormat(self.action_space)
            self.form = ObservationFormat.from_state(state)
            self.step = whole("step", state["step"], 0)
            self.score: float | None = state["score"]
            """The policy's mean return in the evaluation that found it the best so far."""
            self.stack = whole("stack", state["stack"])
            self.has_logged_spaces = bool(state["logged_spaces"])
            """Whether it was trained with no environment, so that its bounds are the data's."""
            self.statistics: Statistics | None = copy.deepcopy(state["wrapper_statistics"])
            self.normalization: np.ndarray | None = state["wrapper_normalization"]
            """What it does in the place of a `NormalizeObservation`."""
            self.takes_raw = True
            """Whether observations come without the run's `NormalizeObservation`."""
            self._normalizers = sum("return" not in saved for saved in self.statistics or ())
            self.needs_wrappers = bool(self._normalizers) and self.normalization is None
            numbers, bounds = self.normalization, state["wrapper_raw_bounds"]
            self._check_raw = None if numbers is None else RawCheck(numbers, bounds)

    def take_over(self, env: Adapter) -> None:
        """Have `env` give observations as the run stored them, or refuse one that cannot.

        It may lack the run's `NormalizeObservation`, or have one more beneath it.
        """
        seen, trained_on = env.form.raw_space, self.form.raw_space
        normalizers = len(env.normalizers.of_observations)
        if not normalizers and self.normalization is not None:
            if isinstance(seen, Box) and seen.shape == trained_on.shape:
                env.normalization, seen = self.normalization, trained_on
        elif normalizers < self._normalizers:
            raise UsageError(f"{NEEDS_WRAPPERS}, so the environment must have them")
        elif normalizers and not self._normalizers and "wrapper_statistics" in self._state:
            raise UsageError("the policy was trained without NormalizeObservation: leave it out")
        for found, expected, fits in (
            (seen, trained_on, fits_observations),
            (env.env.action_space, self.action_space, fits_actions),
        ):
            is_same = describe_space(found) == describe_space(expected)
            if not (is_same or (self.has_logged_spaces and fits(expected, found))):
                raise UsageError(f"the policy was trained on {expected}, but now there is {found}")
        env.form, env.hands_over_masks = self.form, True


class TrainedPolicy(PolicyFile):
    """Call it with one raw observation, and it returns the environment's action.

    It picks among the actions that `mask` allows, or else the observation's own `action_mask`.
    """

    def __init__(self, source: Path | State, build: Builder = Policy.from_state) -> None:
        super().__init__(source)
        with _reading(source):
            try:
                self.policy = build(self._state)
            except OtherNetworkError as error:
                advice = ". rebuild=True uses the run's own classes" * (build == Policy.from_state)
                raise RefusedError(f"cannot load {source}: {error}{advice}") from error

    def __call__(self, obs: Any, mask: Any = None) -> Any:
        return self.actions.one(self._act([obs], None if mask is None else [mask])[0])

    def batch(self, observations: Any, masks: Any = None) -> Any:
        """An action for each of a list of observations, or of a vector environment's batch.

        Tuple and Dict actions have an array for each part, as a vector environment takes them.
        """
        rows = self._rows(observations)
        if masks is not None and len(masks) != len(rows):
            raise ValueError(f"there are {len(masks)} masks for {len(rows)} observations")
        if not len(rows):
            return map_parts(lambda x: np.empty((0, *x.shape), x.dtype), self.action_space)
        return self.actions.batch(self._act(rows, masks))

    def reset(self, rows: Any = None) -> None:
        """Begin new episodes: in all environments, or in these rows of a batch.

        `rows` are indices, or a truth for each row. Only a recurrent policy has a state to forget.
        """
        self.policy.reset(rows)

    def for_env(self, env: gym.Env[Any, Any]) -> Self:
        """A policy for the observations of `env`, with or without the run's normalizing wrappers.

        Any that it has are given the run's statistics and frozen, and then do the normalizing.
        """
        normalizers = Normalizers(env)
        if not normalizers.of_observations:
            return self.for_raw_observations()
        if not normalizers.fit(self.statistics):
            raise ValueError("this environment's normalizing wrappers are not those of the run")
        normalizers.freeze(self.statistics or [])
        return self._twin(takes_raw=False)

    def for_raw_observations(self) -> Self:
        """A policy that normalizes each observation, even one that looks normalized already."""
        if self.needs_wrappers:
            raise ValueError(f"{NEEDS_WRAPPERS}. Use policy.for_env(env) with those wrappers")
        return self._twin(takes_raw=True)

    def choose(self, obs: Any, masks: Any) -> np.ndarray:
        """The agent's actions for a prepared batch. One trained without masks obeys `masks`."""
        policy = self.policy
        if masks is None or self.form.mask_size:
            return policy(obs)
        if (choices := policy.choices) is None:
            raise ValueError(f"a mask needs discrete actions, not {self.action_space}")
        size = self.actions.mask_size()
        legal = choices.legal(np.array([check_mask(mask, size) for mask in masks]))

        def best(obs: Any) -> np.ndarray:
            return choices.best(np.where(legal, policy.forward(policy.encode(obs)), -np.inf))

        return policy.act_recurrently(best, policy.carried, obs)

    def prepare(self, observations: Any, masks: Any = None) -> Any:
        """A batch in the form in which the run stored it, which `policy` takes."""
        rows = self._rows(observations)
        given = [None] * len(rows) if masks is None else masks
        return as_batch([self._stored(raw, mask) for raw, mask in zip(rows, given, strict=True)])

    def _twin(self, takes_raw: bool) -> Self:
        twin = copy.copy(self)
        twin.takes_raw, twin._check_raw = takes_raw, None
        if self.policy.history is not None:  # It plays episodes of its own.
            twin.policy = self.policy.frozen()
        return twin

    def _act(self, rows: Sequence[Any], masks: Any) -> np.ndarray:
        if self.needs_wrappers and self.takes_raw:
            warnings.warn(f"{NEEDS_WRAPPERS}. Use policy.for_env(env)", stacklevel=3)
        if self._check_raw is not None:
            for raw in rows:
                self._check_raw(raw)
        if masks is None and self.form.mask_size and not self.form.reads_own_mask:
            message = "this policy was trained with action masks, and without one may break them"
            warnings.warn(message, stacklevel=3)
        if masks is not None:
            masks = [in_action_order(mask, self.action_space) for mask in masks]
        return self.choose(self.prepare(rows, masks), masks)

    def _stored(self, raw: Any, mask: Any) -> Any:
        try:
            numbers = self.normalization if self.takes_raw else None
            return self.form(raw if numbers is None else normalize(raw, numbers), mask)
        except ValueError as error:
            if self.stack == 1:
                raise
            wrapper = f"gymnasium.wrappers.FrameStackObservation(env, {self.stack})"
            raise ValueError(f"{error}. This policy takes a stack, as from {wrapper}") from error

    def _rows(self, observations: Any) -> Sequence[Any]:
        """A list holds observations. A dict, or for a Tuple space a tuple, holds their parts."""
        space = self.form.raw_space
        holds_parts = Mapping | tuple if isinstance(space, Tuple) else Mapping
        if not (is_nested(space) and isinstance(observations, holds_parts)):
            return observations if isinstance(observations, list) else [*observations]
        try:
            (count,) = {len(part_at(observations, route)) for route, _ in list_parts(space)}
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"a batch needs equally many rows of each part of {space}") from error
        return [map_parts(lambda _, x, i=i: x[i], space, observations) for i in range(count)]


def _reading(source: Path | State) -> contextlib.AbstractContextManager[Any]:
    return reading(source) if isinstance(source, Path) else contextlib.nullcontext()
