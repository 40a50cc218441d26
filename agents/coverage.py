"""Pessimism about states that the logs hardly cover, for an agent that learns from logs.

Actions that each stay near the logged ones can still add up to a drift into states that were never
logged. A critic cannot know what goes wrong there. It can learn which actions lead towards them,
if a logged step earns less when it ends in one of the rarest states.
"""

from typing import Any

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from ..memory import Batch, Sequences
from ..memory.batch import Transitions
from .agent import Agent, Inputs
from .networks.encoder import Encoded
from .reward_statistics import RewardStats

_LANDMARKS, _MEASURED = 256, 20_000
_EDGE = 0.9, 0.99
"""The quantiles of the logged states' novelty at which the penalty is 0 and `_PENALTY`."""
_PENALTY = 0.5
"""As a share of the mean size of a reward. The farthest states cost twice as much."""
_NARROWEST_EDGE = 0.05


class CoveragePenalty(Agent[Any]):
    """A state's novelty is its distance from the nearest of some logged ones, images aside."""

    strength: Tensor

    def build(self, observation_space: Space[Any], action_space: Any) -> None:
        super().build(observation_space, action_space)  # type: ignore[safe-super]
        self.landmarks = torch.zeros(_LANDMARKS, self.policy.encode.size, device=self.device)
        self.edge, self.penalty = np.array([0, 1], np.float32), np.zeros((), np.float32)

    def measure_coverage(self, logs: Transitions) -> None:
        if not self.policy.encode.size:
            return
        states = self._vectors(self.policy.encode(logs.next_obs))
        states = states[np.random.default_rng(0).permutation(len(states))[:_MEASURED]]
        count = min(_LANDMARKS, len(states) // 10 + 1)
        self.landmarks.copy_(torch.tensor(np.resize(states[:count], self.landmarks.shape)))
        novelty = self.torch_engine.run_on_torch(self.novelty, (states,), self._draw_seed)
        start, end = np.quantile(novelty, _EDGE)
        self.edge[:] = start, max(end, start + _NARROWEST_EDGE)

        rewards = RewardStats(robust=True, centred=True)
        rewards.add(logs.reward, np.inf)
        sizes = np.minimum(abs(logs.reward - rewards.offset), rewards.fence)
        self.penalty[()] = _PENALTY * sizes.mean()

    def novelty(self, states: Tensor) -> Tensor:
        nearest = (2 * states @ self.landmarks.T - self.landmarks.square().sum(dim=1)).amax(dim=1)
        return (states.square().sum(dim=1) - nearest).clamp(min=0).sqrt()

    def inputs(self, batch: Batch | Sequences) -> Inputs[np.ndarray]:
        inputs = super().inputs(batch)
        if not (penalty := float(self.penalty) * float(self.strength)):
            return inputs
        states, (start, end) = self._vectors(inputs.next_obs), self.edge
        novelty = self._runner(len(states), single=True)(self.novelty, (states,), self._draw_seed)
        shares = np.clip((novelty - start) / (end - start), 0, 2)
        unit = penalty * batch.mean_steps / self.reward_statistics.scale
        return inputs._replace(reward=inputs.reward - np.float32(unit) * shares)

    def _vectors(self, obs: Encoded) -> np.ndarray:
        return np.asarray(obs[0] if isinstance(obs, tuple) else obs, np.float32)
