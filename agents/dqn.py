"""Deep Q-learning (Mnih et al. 2015), with double Q (van Hasselt et al. 2016)."""

from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from gymnasium import Space
from pydantic import Field
from torch import Tensor

from .agent import Agent, Inputs, Metrics
from .exploration import EpsilonGreedy, linear
from .learner import Learner
from .networks.choices import COUNTABLE, Choices
from .networks.encoder import Encoded
from .networks.network import Design
from .options import AgentOptions, Count, Share


class DQNOptions(AgentOptions):
    double: bool
    dueling: bool
    epsilon: Share
    epsilon_final: Share
    epsilon_steps: Count
    epsilon_hold: Count
    dueling_streams: Annotated[Count, Field(le=2)] = 1


class DQN(Agent[DQNOptions]):
    Options: ClassVar[type[AgentOptions]] = DQNOptions
    action_type = COUNTABLE
    explorer: EpsilonGreedy

    def __init__(self, observation_space: Space[Any], action_space: Any, *more: Any, **named: Any):
        if isinstance(action_space, COUNTABLE):  # Here, since a subclass may replace `build`.
            self.choices = Choices(action_space)
        super().__init__(observation_space, action_space, *more, **named)

    def build(self, observation_space: Space[Any], action_space: Any) -> None:
        options = self.options
        self.first_action = self.choices.first
        actions = range(self.first_action, self.first_action + self.choices.width)
        self.explorer = EpsilonGreedy(actions, options.epsilon_hold, self.rng)
        self.policy = self.make_policy(observation_space, action_space, dueling=options.dueling)
        self.q = Learner(self.policy.network, self.device)
        self.learners = {"q": self.q}

    def design(self) -> Design:
        return super().design()._replace(streams=self.options.dueling_streams)

    @property
    def epsilon(self) -> float:
        options = self.options
        return linear(options.epsilon, options.epsilon_final, self.step, options.epsilon_steps)

    def schedules(self) -> dict[str, float]:
        return {**super().schedules(), "epsilon": self.epsilon}

    def act(self, obs: Any) -> np.ndarray:
        return self.randomize(self.policy(obs), self.epsilon, obs)

    def act_randomly(self, count: int) -> np.ndarray:
        first = self.choices.to_env(np.zeros((count, self.choices.branches), np.int64))
        return self.randomize(first, 1.0)

    def act_in_warmup(self, obs: Any) -> np.ndarray:
        if not self.policy.encode.has_mask:
            return super().act_in_warmup(obs)
        return self.randomize(self.choices.best(self.policy.encode.legal(obs)), 1.0, obs)

    def randomize(self, actions: np.ndarray, epsilon: float, obs: Any = None) -> np.ndarray:
        """`actions`, with a share `epsilon` of the picks replaced by legal random ones."""
        choices, encode = self.choices, self.policy.encode
        if choices.is_single and not encode.has_mask:
            return self.explorer.explore(actions, epsilon)
        picks = choices.to_index(actions).ravel() + self.first_action
        legal = choices.all_legal(len(actions)) if obs is None else encode.legal(obs)
        picks = self.explorer.explore(picks, epsilon, legal.reshape(len(picks), -1))
        return choices.to_env(picks.reshape(len(actions), -1) - self.first_action)

    def end_episode(self, stream: int) -> None:
        for branch in range(self.choices.branches):
            super().end_episode(stream * self.choices.branches + branch)

    def encode_actions(self, actions: np.ndarray) -> np.ndarray:
        """(n,) for a Discrete space, and otherwise (n, branches)."""
        if self.choices.is_single:
            picks = np.asarray(actions, np.int64)
            return picks - self.first_action if self.first_action else picks
        return self.choices.to_index(actions)

    def improve(self, batch: Inputs[Tensor], *extras: Any) -> tuple[Tensor, Metrics]:
        values = self.values(batch)
        errors = values - self.targets(batch)
        loss = self.loss(errors, batch.weight)
        self.q.minimize(loss, self.lr_tensor, self.max_norm)
        if self.update_tau:
            self.q.follow(self.update_tau)
        return errors.abs(), {"loss/q": loss, "train/q": values.mean()}

    def errors(self, batch: Inputs[Tensor]) -> Tensor:
        return (self.values(batch) - self.targets(batch)).abs()

    def expect(self, obs: Encoded) -> Tensor:
        q = self.q.online(obs)
        return self.pick(q, self.best(q))

    def values(self, batch: Inputs[Tensor]) -> Tensor:
        """Q of the action that was taken."""
        return self.pick(self.q.online(batch.obs), batch.action)

    @torch.no_grad()
    def targets(self, batch: Inputs[Tensor]) -> Tensor:
        next_q = self.q.target(batch.next_obs)
        # Choosing and valuing with the same network would favour its own overestimates.
        chooser = self.q.online(batch.next_obs) if self.options.double else next_q
        return batch.reward + batch.discount * self.pick(next_q, self.best(chooser))

    def best(self, q: Tensor) -> Tensor:
        """(n, branches): where each branch has its largest value."""
        return q.view(len(q), self.choices.branches, -1).argmax(dim=2)

    def pick(self, q: Tensor, action: Tensor) -> Tensor:
        """(n,): the value of each row's action."""
        if self.choices.branches == 1:
            return q.gather(1, action.view(-1, 1)).view(-1)
        return q.view(*action.shape, -1).gather(2, action[..., None]).mean(dim=(1, 2))
