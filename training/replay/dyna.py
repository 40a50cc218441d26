"""Dyna (Sutton 1990): learn a model from real experience, and replay what it imagines too."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from ...agents import Agent
from ...agents.dynamics import Dynamics, Examples
from ...common.checks import whole
from ...common.errors import RunError, UsageError
from ...common.flat import flatten_batch
from ...common.nested import LEGAL, is_nested
from ...common.spaces import integer_range
from ...common.state import State
from ...memory import Memory
from ..logs.board import Board
from ..settings.schema import MODEL, ModelSettings
from .banks import MixedReplay

_HELD_OUT = 10
"""One real transition in this many is never fitted."""


class Dyna(MixedReplay):
    """Mixes short model rollouts from real states into each batch."""

    def __init__(
        self,
        real: Any,
        imagined: Memory,
        options: ModelSettings,
        agent: Agent[Any],
        board: Board,
        seed: int,
    ) -> None:
        super().__init__(real, MODEL, imagined, options.share)
        imagined.imagined = True
        self.real = real
        """What the model learns from and starts from: the run's own, and any fixed data."""
        self.options, self.agent, self.board = options, agent, board
        self.step, self._rng = 0, np.random.default_rng(seed)
        sizes = self.observation_space.shape[0], self._encode(self._random_actions(1)).shape[1]
        self.model = Dynamics(*sizes, options.members, options.hidden, self._rng, agent.device)

    def plan(self, step: int) -> None:
        """Fit the model and imagine with it, if `step` environment steps make that due."""
        due = step // self.options.every > self.step // self.options.every
        self.step = step
        if due and len(self.real) >= 2 * _HELD_OUT:
            self._fit()
            self._imagine()

    def state(self) -> State:
        return {"step": self.step, "rng": self._rng.bit_generator.state, **self.model.state()}

    def restore(self, state: State) -> None:
        self.step, self._rng.bit_generator.state = whole("step", state["step"], 0), state["rng"]
        self.model.restore(state)

    def _fit(self) -> None:
        real = self.real.dataset()
        action = self._encode(real.action)
        data = Examples(real.obs, action, real.reward, real.next_obs, real.terminated)
        # By id, so that a transition is held out for all its life.
        held_out = (
            real.ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> 40
        ) % _HELD_OUT == 0
        fitted, unseen = (Examples(*(x[rows] for x in data)) for rows in (~held_out, held_out))
        self.model.fit(fitted, self.options.updates, self.options.lr)
        if held_out.any():
            self.board.add({f"model/{name}": x for name, x in self.model.errors(unseen).items()})

    def _imagine(self) -> None:
        options, space = self.options, self.observation_space
        obs, streams = self.real.sample_states(options.rollouts), np.arange(options.rollouts)
        for steps_left in reversed(range(options.horizon)):
            actions = self._explore(obs)
            guess = self.model.predict(obs, self._encode(actions))
            if not np.isfinite(guess.outputs).all():
                raise RunError("the model's predictions are not finite. Try a lower model.lr")
            next_obs = np.clip(guess.next_obs, space.low, space.high).astype(obs.dtype)
            ends, cuts = guess.terminated, np.full(len(obs), steps_left == 0)
            self[MODEL].extend(obs, actions, guess.reward, next_obs, ends, cuts, streams)
            obs, streams = next_obs[~ends], streams[~ends]
            if not len(obs):
                return

    def _explore(self, obs: np.ndarray) -> np.ndarray:
        """ε-greedy actions. The agent's own exploration has state that belongs to real episodes."""
        actions = self.agent.policy(obs)
        random = self._rng.random(len(obs)) < self.options.epsilon
        actions[random] = self._random_actions(len(obs))[random]
        return actions

    def _random_actions(self, count: int) -> np.ndarray:
        if isinstance(space := self.action_space, Discrete):
            return np.asarray(space.start + self._rng.integers(space.n, size=count))
        if not isinstance(space, Box):
            low, high = integer_range(space)
            return self._rng.integers(low, high + 1, (count, *low.shape)).astype(space.dtype)
        scale = self.agent.policy.scale
        return scale.to_env(2 * self._rng.random((count, scale.size), np.float32) - 1)

    def _encode(self, actions: np.ndarray) -> np.ndarray:
        if not isinstance(self.action_space, Box):
            return flatten_batch(self.action_space, actions).astype(np.float32)
        return self.agent.policy.scale.to_unit(actions)


def check_vectors(space: Any) -> None:
    if isinstance(space, Dict) and LEGAL in space.spaces:
        raise UsageError(
            "model=dyna cannot imagine action masks. If illegal actions do the environment no "
            "harm, add env.action_mask=false"
        )
    if is_nested(space):
        raise UsageError("model=dyna needs one vector: add env.flatten=true")
    if not (isinstance(space, Box) and len(space.shape) == 1 and space.low.dtype.kind == "f"):
        raise UsageError(f"model=dyna needs observations that are vectors of floats, not {space}")
