"""Behaviour constraints, which keep an agent that learns from logs near the logged actions.

Each is put in front of an agent's class, whose algorithm stays as it is. Where logged actions
vary, they show which are better. Beyond them a critic's values are invention, which does harm.
"""

from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from .actor_critic import ActorCritic
from .agent import Agent, Inputs, Metrics
from .dqn import DQN
from .exploration import linear

_TRIED = 0.15
"""The variety that exploration adds once the agent is online, in halves of an action's range."""


class Constraint(Agent[Any]):
    reach: ClassVar[float]
    """How far the policy may go from the logged actions. With 0 it copies them."""
    fade_steps: ClassVar[int | None]
    """Online, the steps within which the constraint vanishes."""

    def build(self, observation_space: Space[Any], action_space: Any) -> None:
        super().build(observation_space, action_space)  # type: ignore[safe-super]
        size = self.policy.scale.size if self.policy.choices is None else 1
        self.variety = torch.zeros(size, device=self.device)
        """How much each logged action varies in one situation. The run measures it."""
        self.strength = torch.ones((), device=self.device)

    def advance(self, step: int) -> None:
        super().advance(step)
        if self.fade_steps:
            self.strength.fill_(linear(1, 0, step, self.fade_steps))

    @property
    def copies(self) -> bool:
        return not (self.fade_steps or (self.reach and self.variety.any()))


class CloningActor(Constraint, ActorCritic[Any]):
    """TD3+BC (Fujimoto and Gu 2021): the actor minimizes (π(s) - a)² / 2 - α Q(s, π(s)).

    That draws π(s) away from the mean logged action by α ∂Q/∂a. So α is not a constant here, but is
    set to make that distance about `reach` standard deviations of the logged actions, and at most
    three times as much where Q is steepest.
    """

    def actor_loss(self, batch: Inputs[Tensor], action: Tensor) -> Tensor:
        held = action.detach().requires_grad_()
        loss = super().actor_loss(batch, held)
        slope = torch.autograd.grad(loss, held, retain_graph=True)[0] * len(held)
        weight, strength = batch.weight[:, None], self.strength

        allowed = torch.lerp(
            torch.full_like(self.variety, _TRIED), self.reach * self.variety, strength
        )
        steepness = (allowed * slope).square().sum(dim=1, keepdim=True).sqrt()
        usual = (2 * steepness.sum() / weight.sum() + steepness / (weight + 1e-20)) / 3
        alpha = torch.where(strength > 0, allowed.square() / (usual + 1e-20), 1.0)

        cloning = strength * weight * (action - batch.action).square() / 2
        return (cloning + alpha * slope * (action - held)).sum(dim=1).mean()


class ConservativeQ(Constraint, DQN):
    """Conservative Q-learning (Kumar et al. 2020): a second step lowers unlogged actions' values.

    Its loss is the cross-entropy of the logged action under softmax(Q). Q is measured in usual TD
    errors, so an action wins only if its lead is well beyond the noise, and the more so the more
    rarely it was logged.
    """

    def build(self, observation_space: Space[Any], action_space: Any) -> None:
        super().build(observation_space, action_space)
        self.usual_error = torch.ones((), device=self.device)

    def improve_extras(self, count: int) -> tuple[np.ndarray | bool, ...]:
        return *super().improve_extras(count), self.copies

    def improve(self, batch: Inputs[Tensor], *extras: Any) -> tuple[Tensor, Metrics]:
        *extras_of_q, copies = extras
        if copies:
            errors, metrics = self.errors(batch).detach(), Metrics()
            loss = self.cross_entropy(batch, self.q.online(batch.obs))
        else:
            errors, metrics = super().improve(batch, *extras_of_q)
            unit = (
                self.usual_error.lerp_(
                    (batch.weight * errors).sum().detach() / batch.weight.sum(), 0.01
                )
                + 1e-6
            )
            weight = self.strength * unit.square() * 1.5 / (self.reach or 1)
            loss = weight * self.cross_entropy(batch, self.q.online(batch.obs) / unit)
        self.q.minimize(loss, self.lr_tensor, self.max_norm)
        return errors, metrics | {"loss/constraint": loss}

    def cross_entropy(self, batch: Inputs[Tensor], logits: Tensor) -> Tensor:
        every = logits.view(len(logits), self.choices.branches, -1).logsumexp(dim=2).mean(dim=1)
        return (batch.weight * (every - self.choices.gather(logits, batch.action))).mean()


def constrained(cls: type[Agent[Any]], reach: float, fade_steps: int | None) -> type[Agent[Any]]:
    if not issubclass(cls, DQN | ActorCritic):
        raise ValueError(
            f"{cls.__name__} extends no built-in agent, so it cannot be kept near the logged "
            "actions. If it does that itself, add constraint.reach=null"
        )
    constraint = ConservativeQ if issubclass(cls, DQN) else CloningActor
    return type(cls.__name__, (constraint, cls), {"reach": reach, "fade_steps": fade_steps})
