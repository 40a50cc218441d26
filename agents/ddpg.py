"""DDPG (Lillicrap et al. 2016). With three options switched on it is TD3 (Fujimoto et al. 2018)."""

from typing import Annotated, Any, Literal

import numpy as np
import torch
from gymnasium import Space
from gymnasium.spaces import Box
from pydantic import Field
from torch import Tensor

from .agent import Agent, Inputs, Update
from .exploration import Noise, linear
from .learner import Learner
from .networks import Network
from .options import AgentOptions, Amount, Count, Share
from .policy import Policy


class DDPGOptions(AgentOptions):
    noise: Literal["gaussian", "ou"]
    ou_theta: Annotated[Share, Field(gt=0)]
    sigma: Amount
    sigma_final: Amount | None
    sigma_steps: Count
    twin: bool
    smoothing: Amount
    smoothing_clip: Amount
    actor_delay: Count


class DDPG(Agent[DDPGOptions]):
    Options = DDPGOptions
    action_type = Box
    explorer: Noise

    def build(self, observation_space: Space[Any], action_space: Any) -> None:
        options = self.options
        self.policy = Policy(observation_space, action_space, options.hidden, options.scale_obs)
        self.scale = self.policy.scale
        self.actor = Learner(self.policy.network, self.device)
        self.critics = [
            Learner(Network(self.policy.encode, options.hidden, 1, self.scale.size), self.device)
            for _ in range(2 if options.twin else 1)
        ]
        named = zip(("actor", "critic", "twin"), (self.actor, *self.critics), strict=False)
        self.learners = dict(named)
        self.explorer = Noise(options.ou_theta if options.noise == "ou" else 1.0, self.rng)

    @property
    def sigma(self) -> float:
        options = self.options
        return linear(options.sigma, options.sigma_final, self.step, options.sigma_steps)

    def schedules(self) -> dict[str, float]:
        return {**super().schedules(), "sigma": self.sigma}

    def act(self, obs: np.ndarray) -> np.ndarray:
        unit = np.tanh(self.policy.forward(self.policy.encode(obs)))
        return self.scale.to_env(unit + self.sigma * self.explorer.draw(unit.shape))

    def act_randomly(self, count: int) -> np.ndarray:
        return self.scale.to_env(2 * self.rng.random((count, self.scale.size), np.float32) - 1)

    def encode_actions(self, actions: np.ndarray) -> np.ndarray:
        return self.scale.to_unit(actions)

    def learn(self, batch: Inputs[Tensor]) -> Update:
        smoothing = torch.tensor(self.smoothing(len(batch.reward)), device=self.device)
        targets = self.targets(batch, smoothing)
        errors, metrics = [], {"loss/critic": 0.0, "train/q": 0.0}
        for critic in self.critics:
            values = critic.online(batch.obs, batch.action)[:, 0]
            errors.append(values - targets)
            loss = self.loss(errors[-1], batch.weight)
            critic.minimize(loss, self.lr, self.max_norm)
            metrics["loss/critic"] += loss.item() / len(self.critics)
            metrics["train/q"] += values.mean().item() / len(self.critics)

        if self.critics[0].steps % self.options.actor_delay == 0:
            loss = -(batch.weight * self.expect(batch.obs)).mean()
            self.actor.minimize(loss, self.lr, self.max_norm)
            metrics["loss/actor"] = loss.item()
            if self.update_tau:
                for learner in self.learners.values():
                    learner.follow(self.update_tau)
        return Update(_largest(errors).detach().cpu().numpy(), metrics)

    def errors(self, batch: Inputs[Tensor]) -> Tensor:
        targets = self.targets(batch, torch.zeros_like(batch.action))
        return _largest([c.online(batch.obs, batch.action)[:, 0] - targets for c in self.critics])

    def expect(self, obs: Tensor) -> Tensor:
        values: Tensor = self.critics[0].online(obs, self.actor.online(obs).tanh())
        return values[:, 0]

    @torch.no_grad()
    def targets(self, batch: Inputs[Tensor], smoothing: Tensor) -> Tensor:
        actions = (self.actor.target(batch.next_obs).tanh() + smoothing).clamp(-1, 1)
        # The lower of twin estimates: an actor seeks out a critic's overestimates.
        values = torch.cat([critic.target(batch.next_obs, actions) for critic in self.critics], 1)
        return batch.reward + batch.discount * values.amin(dim=1)

    def smoothing(self, count: int) -> np.ndarray:
        """Noise for the target's actions, so that it cannot rest on a narrow peak of a critic."""
        options, shape = self.options, (count, self.scale.size)
        if not options.smoothing:
            return np.zeros(shape, np.float32)
        noise = options.smoothing * self.rng.standard_normal(shape, np.float32)
        limit = options.smoothing_clip
        return np.asarray(np.minimum(np.maximum(noise, -limit), limit))


def _largest(errors: list[Tensor]) -> Tensor:
    return torch.stack(errors).abs().amax(dim=0)
