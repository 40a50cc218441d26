"""Behaviour constraints, which keep an agent that learns from logs near the logged actions.

Each is put in front of an agent's class, whose algorithm stays as it is. Where logged actions
vary, they show which are better. Beyond them a critic's values are invention, which does harm.
"""

from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from ..common.errors import RunError
from .actor_critic import ActorCritic
from .agent import Agent, Inputs, Metrics
from .coverage import CoveragePenalty
from .dqn import DQN
from .exploration import linear

_TINY, _SATURATED = 1e-20, 4.0
_EXPLORED = 0.15
"""The variety that exploration adds once the agent is online, in halves of an action's range."""
_CQL_WEIGHT, _LEAST_VARIETY = 0.18, 0.016
"""CQL's weight is the first over the reach and the variety. A copy goes online with the second."""
_LARGEST_UNIT = 3.0
"""In normalized rewards. CQL causes TD errors, so a unit that followed them all could run away."""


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


class CloningActor(Constraint, CoveragePenalty, ActorCritic[Any]):
    """TD3+BC (Fujimoto and Gu 2021): the actor minimizes (π(s) - a)² / 2 - α Q(s, π(s)).

    That draws π(s) away from the mean logged action by α ∂Q/∂a. So α is not a constant here, but is
    set to make that distance about `reach` standard deviations of the logged actions, and at most
    twice as much where Q is steepest.
    """

    def build(self, observation_space: Space[Any], action_space: Any) -> None:
        super().build(observation_space, action_space)
        self.is_applied = torch.zeros(())

    def actor_loss(self, batch: Inputs[Tensor], action: Tensor) -> Tensor:
        self.is_applied.fill_(1)
        held, weight = action.detach().requires_grad_(), batch.weight[:, None]
        own_loss = super().actor_loss(batch, held)
        grad = len(held) * torch.autograd.grad(own_loss, held, retain_graph=True)[0]

        allowed = self.strength * self.reach * self.variety + (1 - self.strength) * _EXPLORED
        steepness = (allowed * grad).square().sum(dim=1, keepdim=True).sqrt()
        usual = (steepness.sum() / weight.sum() + steepness / (weight + _TINY)) / 2
        alpha = torch.where(self.strength > 0, allowed.square() / (usual + _TINY), 1.0)

        gradient = self.strength * weight * (action.detach() - batch.action) + alpha * grad
        loss = gradient * (action - held) + self.strength * self.around_tanh(batch, gradient)
        return loss.sum(dim=1).mean() + alpha.mean() * own_loss

    def around_tanh(self, batch: Inputs[Tensor], gradient: Tensor) -> Tensor:
        """Give the outputs that gradient too, or a rare state could stick at the wrong bound."""
        raw: Tensor = self.actor.online(batch.obs)[:, : self.scale.size]
        goes_past = (raw * gradient < 0) & (raw.abs() > _SATURATED)
        return torch.where(goes_past, 0.0, gradient) * (raw - raw.detach())

    def audit(self) -> None:
        super().audit()
        if self.actor.steps and not self.is_applied:
            raise RunError(
                f"{type(self).__name__} trains its actor without actor_loss, so nothing keeps it "
                "near the logged actions. Use that method, or add constraint.reach=null"
            )


class ConservativeQ(Constraint, DQN):
    """Conservative Q-learning (Kumar et al. 2020): a second step lowers unlogged actions' values.

    Its loss is the cross-entropy of the logged action under softmax(Q). Q is measured in usual TD
    errors, so an action wins only if its lead is well beyond the noise, and the more so the more
    rarely it was logged. The more the logged choices vary, the less that loss counts, for the most
    frequent choice of a nearly random controller can be far worse than that controller.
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
            usual = (batch.weight * errors.detach()).sum() / batch.weight.sum()
            unit = self.usual_error.lerp_(usual, 0.01).clamp(max=_LARGEST_UNIT) + 1e-6
            caution = _CQL_WEIGHT / self.variety.clamp(min=_LEAST_VARIETY).sum()
            alpha = self.strength * caution / (self.reach or 1)
            logits = self.q.online(batch.obs) / unit
            loss = alpha * unit.square() * self.cross_entropy(batch, logits)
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
