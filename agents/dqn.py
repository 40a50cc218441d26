"""Deep Q-learning (Mnih et al. 2015), with double Q (van Hasselt et al. 2016)."""

from typing import Any

import numpy as np
import torch
from gymnasium import Space
from gymnasium.spaces import Discrete
from torch import Tensor

from .agent import Agent, Inputs, Update
from .exploration import EpsilonGreedy, linear
from .learner import Learner
from .options import AgentOptions, Count, Share
from .policy import Policy


class DQNOptions(AgentOptions):
    double: bool
    dueling: bool
    epsilon: Share
    epsilon_final: Share
    epsilon_steps: Count
    epsilon_hold: Count


class DQN(Agent[DQNOptions]):
    Options = DQNOptions
    action_type = Discrete
    explorer: EpsilonGreedy

    def build(self, observation_space: Space[Any], action_space: Any) -> None:
        options = self.options
        self.first_action = int(action_space.start)
        actions = range(self.first_action, self.first_action + int(action_space.n))
        self.explorer = EpsilonGreedy(actions, options.epsilon_hold, self.rng)
        self.policy = Policy(
            observation_space, action_space, options.hidden, options.scale_obs, options.dueling
        )
        self.q = Learner(self.policy.network, self.device)
        self.learners = {"q": self.q}

    @property
    def epsilon(self) -> float:
        options = self.options
        return linear(options.epsilon, options.epsilon_final, self.step, options.epsilon_steps)

    def schedules(self) -> dict[str, float]:
        return {**super().schedules(), "epsilon": self.epsilon}

    def act(self, obs: np.ndarray) -> np.ndarray:
        return self.explorer.explore(self.policy(obs), self.epsilon)

    def act_randomly(self, count: int) -> np.ndarray:
        return self.explorer.explore(np.zeros(count, np.int64), epsilon=1.0)

    def encode_actions(self, actions: np.ndarray) -> np.ndarray:
        return np.asarray(actions, np.int64) - self.first_action

    def learn(self, batch: Inputs[Tensor]) -> Update:
        values = self.values(batch)
        errors = values - self.targets(batch)
        loss = self.loss(errors, batch.weight)
        self.q.minimize(loss, self.lr, self.max_norm)
        if self.update_tau:
            self.q.follow(self.update_tau)
        metrics = {"loss/q": loss.item(), "train/q": values.mean().item()}
        return Update(errors.detach().abs().cpu().numpy(), metrics)

    def errors(self, batch: Inputs[Tensor]) -> Tensor:
        return (self.values(batch) - self.targets(batch)).abs()

    def expect(self, obs: Tensor) -> Tensor:
        return torch.amax(self.q.online(obs), dim=1)

    def values(self, batch: Inputs[Tensor]) -> Tensor:
        """Q of the action that was taken."""
        q: Tensor = self.q.online(batch.obs)
        return q.gather(1, batch.action[:, None])[:, 0]

    @torch.no_grad()
    def targets(self, batch: Inputs[Tensor]) -> Tensor:
        next_q: Tensor = self.q.target(batch.next_obs)
        # Choosing and valuing with the same network would favour its own overestimates.
        chooser = self.q.online(batch.next_obs) if self.options.double else next_q
        best = chooser.argmax(dim=1, keepdim=True)
        return batch.reward + batch.discount * next_q.gather(1, best)[:, 0]
