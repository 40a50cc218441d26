"""Deep Q-learning (Mnih et al. 2015), with double Q-learning (van Hasselt et al. 2016)."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np
import torch
from gymnasium import Space
from pydantic import Field, model_validator
from torch import Tensor

from .agent import Agent, Inputs, Metrics
from .exploration import EpsilonGreedy, linear
from .learner import Learner
from .networks.choices import COUNTABLE
from .networks.encoder import Encoded
from .networks.spec import NetworkSpec
from .options import AgentOptions, Count, Hidden, Share


class DQNOptions(AgentOptions):
    hidden: Hidden = Field([128, 128])
    double: bool = True
    clip_double: bool = Field(default_factory=lambda given: given.get("double", True))
    advantage_learning: Annotated[Share, Field(lt=1)] = 0.9
    dueling: bool = False
    dueling_streams: Annotated[Count, Field(le=2)] = 2
    epsilon: Share = 1.0
    epsilon_final: Share = 0.05
    epsilon_steps: Count = 20_000
    epsilon_hold: Count = 3

    @model_validator(mode="after")
    def _check_double(self) -> Self:
        if self.clip_double and not self.double:
            raise ValueError("clip_double needs agent.double=true")
        return self


class DQN(Agent[DQNOptions]):
    Options: ClassVar[type[AgentOptions]] = DQNOptions
    action_type = COUNTABLE
    explorer: EpsilonGreedy

    def build(self, observation_space: Space[Any], action_space: Any) -> None:
        self.policy = self.make_policy(observation_space, action_space)
        self.explorer = EpsilonGreedy(self.policy, self.options.epsilon_hold, self.rng)
        self.choices = self.explorer.choices
        self.q = Learner(self.policy.network, self.device)
        self.learners = {"q": self.q}

    def act(self, obs: Any) -> np.ndarray:
        """With probability ε a random action, and otherwise argmax_a Q(s, a)."""
        return self.explorer.act(obs, self.epsilon)

    def improve(self, batch: Inputs[Tensor], *extras: Any) -> tuple[Tensor, Metrics]:
        """A gradient step on (Q(s, a) - y)²."""
        values = self.values(batch)
        errors = values - self.targets(batch)
        loss = self.loss(errors, batch.weight)
        self.q.minimize(loss, self.lr_tensor, self.max_norm)
        if self.update_tau:
            self.q.follow(self.update_tau)
        return errors.abs(), {"loss/q": loss, "train/q": values.mean()}

    def values(self, batch: Inputs[Tensor]) -> Tensor:
        """Q(s, a), for the action that was taken."""
        return self.choices.gather(self.q.online(batch.obs), batch.action)

    @torch.no_grad()
    def targets(self, batch: Inputs[Tensor]) -> Tensor:
        """y = r + γ Q_target(s', a'), for the best next action a'. Past the end, γ is 0."""
        next_q = chooser = self.q.target(batch.next_obs)
        if self.options.double:  # One network would both choose and believe its overestimates.
            chooser = self.q.online(batch.next_obs)
        if self.options.clip_double:  # The lower of the two (Fujimoto et al. 2018).
            next_q = chooser = torch.minimum(next_q, chooser)
        best = self.choices.argmax(chooser)
        return self.shaped_reward(batch) + batch.discount * self.choices.gather(next_q, best)

    def shaped_reward(self, batch: Inputs[Tensor]) -> Tensor:
        """r, less a share of the action's gap to the best one (Bellemare et al. 2016)."""
        if not self.options.advantage_learning:
            return batch.reward
        q, choices = self.q.target(batch.obs), self.choices
        gap = choices.gather(q, choices.argmax(q)) - choices.gather(q, batch.action)
        return batch.reward - self.options.advantage_learning * gap

    def errors(self, batch: Inputs[Tensor]) -> Tensor:
        return (self.values(batch) - self.targets(batch)).abs()

    def expect(self, obs: Encoded) -> Tensor:
        q = self.q.online(obs)
        return self.choices.gather(q, self.choices.argmax(q))

    def act_randomly(self, count: int) -> np.ndarray:
        return self.explorer.act_randomly(count)

    @property
    def epsilon(self) -> float:
        options = self.options
        return linear(options.epsilon, options.epsilon_final, self.step, options.epsilon_steps)

    def schedules(self) -> dict[str, float]:
        return {**super().schedules(), "epsilon": self.epsilon}

    def spec(self) -> NetworkSpec:
        options = self.options
        return super().spec()._replace(dueling=options.dueling, streams=options.dueling_streams)
