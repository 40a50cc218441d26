"""DDPG (Lillicrap et al. 2016), and TD3 (Fujimoto et al. 2018)."""

from typing import Any, ClassVar, Literal

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from .actor_critic import ActorCritic, ActorCriticOptions, lowest
from .agent import Inputs, Metrics
from .exploration import ActionNoise, linear
from .networks.encoder import Encoded
from .networks.spec import NetworkSpec
from .options import AgentOptions, Amount, Count, Rate


class DDPGOptions(ActorCriticOptions):
    noise: Literal["gaussian", "ou"] = "ou"
    ou_theta: Rate = 0.1
    sigma: Amount = 0.5
    sigma_final: Amount | None = 0.1
    sigma_steps: Count = 30_000
    smoothing: Amount = 0.0
    smoothing_clip: Amount = 0.5


class DDPG(ActorCritic[DDPGOptions]):
    Options: ClassVar[type[AgentOptions]] = DDPGOptions

    def build(self, observation_space: Space[Any], action_space: Any) -> None:
        super().build(observation_space, action_space)
        theta = self.options.ou_theta if self.options.noise == "ou" else 1.0
        self.explorer = ActionNoise(self.policy, theta, self.rng)

    def spec(self) -> NetworkSpec:
        """A deterministic actor follows every wobble of its critic, which a high knee steadies."""
        return super().spec()._replace(knee=50.0)

    @property
    def sigma(self) -> float:
        options = self.options
        return linear(options.sigma, options.sigma_final, self.step, options.sigma_steps)

    def schedules(self) -> dict[str, float]:
        return {**super().schedules(), "sigma": self.sigma}

    def act(self, obs: Any) -> np.ndarray:
        return self.explorer.act(obs, self.sigma)

    def improve_extras(self, count: int) -> tuple[np.ndarray, bool]:
        return self.smoothing(count), self.is_actors_turn()

    def improve(self, batch: Inputs[Tensor], *extras: Any) -> tuple[Tensor, Metrics]:
        smoothing, is_actors_turn = extras
        errors, metrics = self.fit_critics(batch, self.targets(batch, smoothing))
        if is_actors_turn:
            action = self.actor.online(batch.obs).tanh()
            loss = metrics["loss/actor"] = self.actor_loss(batch, action)
            self.fit_actor(loss)
            if self.update_tau:
                for learner in self.learners.values():
                    learner.follow(self.update_tau)
        return errors, metrics

    def errors(self, batch: Inputs[Tensor]) -> Tensor:
        return self.critics_errors(batch, self.targets(batch, torch.zeros_like(batch.action)))

    def expect(self, obs: Encoded) -> Tensor:
        return self.actor_value(obs, self.actor.online(obs).tanh())

    @torch.no_grad()
    def targets(self, batch: Inputs[Tensor], smoothing: Tensor) -> Tensor:
        actions = (self.actor.target(batch.next_obs).tanh() + smoothing).clamp(-1, 1)
        later = lowest([critic.target for critic in self.critics], batch.next_obs, actions)
        return batch.reward + batch.discount * later

    def smoothing(self, count: int) -> np.ndarray:
        """Noise for the target's actions, so that it cannot rest on a narrow peak of a critic."""
        options, shape = self.options, (count, self.scale.size)
        if not options.smoothing:
            return np.zeros(shape, np.float32)
        noise = options.smoothing * self.rng.standard_normal(shape, np.float32)
        limit = options.smoothing_clip
        return np.asarray(np.minimum(np.maximum(noise, -limit), limit))


class TD3Options(DDPGOptions):
    twin: bool = True
    smoothing: Amount = 0.2
    actor_delay: Count = 2


class TD3(DDPG):
    """DDPG with twin critics, target policy smoothing, and delayed updates of the actor."""

    Options = TD3Options
