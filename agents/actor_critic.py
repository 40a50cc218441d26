"""What agents for continuous actions share: an actor, and critics that value its actions."""

import functools
from collections.abc import Iterable
from typing import Any, TypeVar

import torch
from gymnasium import Space
from gymnasium.spaces import Box
from torch import Tensor

from .agent import Agent, Inputs, Metrics
from .exploration import ActionNoise
from .learner import Learner
from .networks.encoder import Encoded
from .networks.network import Network
from .options import AgentOptions, Amount, Count, Positive, Rate, Whole


class ActorCriticOptions(AgentOptions):
    lr_final: Amount | None = 1e-4
    max_grad_norm: Positive | None = None
    tau: Rate = 0.005
    target_every: Whole = 0
    twin: bool = False
    actor_delay: Count = 1
    actor_layer_norm: bool = True
    actor_lr: Positive | None = None


Opt = TypeVar("Opt", bound=ActorCriticOptions)


class ActorCritic(Agent[Opt]):
    """Inside, each action lies between -1 and 1."""

    action_type = Box
    explorer: ActionNoise

    def build(self, observation_space: Space[Any], action_space: Any) -> None:
        options = self.options
        spec = self.spec()
        actors = spec._replace(layer_norm=spec.layer_norm and options.actor_layer_norm)
        self.policy = policy = self.make_policy(observation_space, action_space, actors)
        self.scale = policy.scale
        self.actor_lr_ratio = (options.actor_lr or options.lr) / options.lr
        self.actor = Learner(policy.network, self.device)
        self.critics = [
            Learner(Network(policy.encode, options.hidden, 1, self.scale.size, spec), self.device)
            for _ in range(2 if options.twin else 1)
        ]
        named = zip(("actor", "critic", "twin"), (self.actor, *self.critics), strict=False)
        self.learners = dict(named)

    def is_actors_turn(self) -> bool:
        """Whether the next update trains the actor too (Fujimoto et al. 2018)."""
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

    def actor_loss(self, batch: Inputs[Tensor], action: Tensor) -> Tensor:
        """-Q(s, a), for the `action` that the actor would take now."""
        return -(batch.weight * self.actor_value(batch.obs, action)).mean()

    def actor_value(self, obs: Encoded, action: Tensor) -> Tensor:
        values: Tensor = self.critics[0].online(obs, action)
        return values.view(-1)

    def fit_actor(self, loss: Tensor) -> None:
        """One gradient step. The actor's own rate follows the same schedule, in proportion."""
        self.actor.minimize(loss, self.lr_tensor * self.actor_lr_ratio, self.max_norm)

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
