"""What agents for continuous actions share: an actor, and critics that value its actions."""

import functools
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from .agent import Agent, Inputs, Metrics
from .learner import Learner
from .networks.encoder import Encoded
from .networks.network import Network
from .networks.policy import Policy
from .options import AgentOptions, Count, Positive


class ActorCriticOptions(AgentOptions):
    twin: bool
    actor_delay: Count
    actor_lr: Positive | None = None


Opt = TypeVar("Opt", bound=ActorCriticOptions)


class ActorCritic(Agent[Opt]):
    """Inside, each action lies between -1 and 1."""

    action_type = Box
    actor_pace = 1.0

    def build_learners(self, policy: Policy) -> None:
        self.policy, self.scale, options = policy, policy.scale, self.options
        self.actor_pace = (options.actor_lr or options.lr) / options.lr
        self.actor = Learner(policy.network, self.device)
        self.critics = [
            Learner(
                Network(policy.encode, options.hidden, 1, self.scale.size, design=policy.design),
                self.device,
            )
            for _ in range(2 if options.twin else 1)
        ]
        named = zip(("actor", "critic", "twin"), (self.actor, *self.critics), strict=False)
        self.learners = dict(named)

    def act_randomly(self, count: int) -> np.ndarray:
        return self.scale.to_env(2 * self.rng.random((count, self.scale.size), np.float32) - 1)

    def encode_actions(self, actions: np.ndarray) -> np.ndarray:
        return self.scale.to_unit(actions)

    def is_actors_turn(self) -> bool:
        """In the update that is about to be made."""
        delay = self.options.actor_delay
        return delay == 1 or (self.critics[0].steps + 1) % delay == 0

    def fit_critics(self, batch: Inputs[Tensor], targets: Tensor) -> tuple[Tensor, Metrics]:
        """One gradient step for each. A transition's error is the larger of theirs."""
        errors, losses, values = [], [], []
        for critic in self.critics:
            values.append(critic.online(batch.obs, batch.action).view(-1))
            errors.append(values[-1] - targets)
            losses.append(self.loss(errors[-1], batch.weight))
            critic.minimize(losses[-1], self.lr_tensor, self.max_norm)
        metrics = {"loss/critic": torch.stack(losses).mean(), "train/q": torch.cat(values).mean()}
        return _largest(errors), metrics

    def fit_actor(self, loss: Tensor) -> None:
        """One gradient step. The actor's own rate follows the same schedule, in proportion."""
        self.actor.minimize(loss, self.lr_tensor * self.actor_pace, self.max_norm)

    def critics_errors(self, batch: Inputs[Tensor], targets: Tensor) -> Tensor:
        return _largest(
            [c.online(batch.obs, batch.action).view(-1) - targets for c in self.critics]
        )


def lowest(critics: Iterable[Any], obs: Encoded, action: Tensor) -> Tensor:
    """The lower of twin estimates, because an actor seeks out a critic's overestimates."""
    values: list[Tensor] = [critic(obs, action).view(-1) for critic in critics]
    return functools.reduce(torch.minimum, values)


def _largest(errors: list[Tensor]) -> Tensor:
    return functools.reduce(torch.maximum, [error.detach().abs() for error in errors])
