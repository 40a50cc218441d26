"""Soft actor-critic, with the learned temperature (Haarnoja et al. 2018)."""

import math
from typing import Annotated, Any, Literal

import numpy as np
import torch
from gymnasium import Space
from pydantic import Field
from torch import Tensor, nn

from ..memory import Batch, Sequences
from .actor_critic import ActorCritic, ActorCriticOptions, lowest
from .agent import Inputs, Metrics, Update
from .exploration import ActionNoise, gaussian
from .learner import Learner
from .networks.encoder import Encoded
from .networks.spec import NetworkSpec
from .options import Amount, Count, Hidden, Number, Positive, Rate

Thetas = Annotated[list[Rate], Field(min_length=1, max_length=16)]
PINK, WHITE = [1.0, 0.2, 0.03], 1.0


class SACOptions(ActorCriticOptions):
    hidden: Hidden = Field([128, 128])
    actor_layer_norm: bool = False
    weight_decay: Amount = 0.05
    max_grad_norm: Positive | None = 10.0
    twin: bool = True
    bootstrap: Literal["min", "mean", "auto"] = "auto"
    actor_maximizes: Literal["min", "mean"] = "mean"
    actor_delay: Count = 2
    temperature: Positive = 0.1
    learn_temperature: bool = True
    target_entropy: Number = -0.5
    ou_theta: Rate | Thetas | Literal["auto"] = "auto"


class SAC(ActorCritic[SACOptions]):
    """SAC maximizes reward plus the temperature times its policy's entropy."""

    Options = SACOptions

    def build(self, observation_space: Space[Any], action_space: Any) -> None:
        super().build(observation_space, action_space)
        theta = self.options.ou_theta
        if theta == "auto":  # Drift finds distant rewards, but overturns a robot with many joints.
            theta = PINK if self.scale.size <= 4 else WHITE
        self.explorer = ActionNoise(self.policy, theta, self.rng)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(self.options.temperature)))
        self.temperature_learner = Learner(nn.ParameterList([self.log_temperature]), self.device)
        self.temperature_learner.decay = 0.0
        self.learners["temperature"] = self.temperature_learner
        self.pessimism = torch.tensor(float(self.options.bootstrap == "min"), device=self.device)
        """Whether targets take the lower of the critics' values, or their mean."""

    def update(self, batch: Batch | Sequences) -> Update:
        """Pessimism pays where a mistake can end the episode (Lee et al. 2025)."""
        if self.options.bootstrap == "auto" and not self.pessimism and not batch.discount.all():
            self.pessimism.fill_(1)
        return super().update(batch)

    def spec(self) -> NetworkSpec:
        return super().spec()._replace(gaussian=True)

    def act(self, obs: Any) -> np.ndarray:
        return self.explorer.act(obs)

    def act_randomly(self, count: int) -> np.ndarray:
        """Wide noise, since the policy may narrow before it finds a distant reward."""
        unit: np.ndarray = np.tanh(1.5 * self.explorer.draw((count, self.scale.size)))
        return self.scale.to_env(unit)

    def sample(self, obs: Encoded, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The actions that standard normal `noise` gives, and their log-probabilities."""
        mean, log_std = gaussian(self.actor.online(obs))
        raw = mean.addcmul(log_std.exp(), noise)
        density = -0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi)
        # log(1 - tanh²), written so that it stays finite where tanh rounds to 1.
        squashing = 2 * (math.log(2) - raw - nn.functional.softplus(-2 * raw))
        return raw.tanh(), (density - squashing).sum(dim=1)

    def improve_extras(self, count: int) -> tuple[np.ndarray, bool]:
        noise = self.rng.standard_normal((2, count, self.scale.size), np.float32)
        return noise, self.is_actors_turn()

    def improve(self, batch: Inputs[Tensor], *extras: Any) -> tuple[Tensor, Metrics]:
        (next_noise, noise), is_actors_turn = extras
        errors, metrics = self.fit_critics(batch, self.targets(batch, next_noise))
        if self.update_tau:
            for critic in self.critics:
                critic.follow(self.update_tau)
        if not is_actors_turn:
            return errors, metrics

        temperature = self.log_temperature.detach().exp()
        action, log_prob = self.sample(batch.obs, noise)
        loss = self.actor_loss(batch, action) + temperature * (batch.weight * log_prob).mean()
        self.fit_actor(loss)
        entropy = -(batch.weight * log_prob.detach()).sum() / batch.weight.sum()
        if self.options.learn_temperature:
            surplus = entropy - self.options.target_entropy * self.scale.size
            dual = self.log_temperature * surplus
            self.temperature_learner.minimize(dual, self.lr_tensor, math.inf)
        more = {"loss/actor": loss, "train/entropy": entropy, "train/temperature": temperature}
        return errors, metrics | more

    def actor_value(self, obs: Encoded, action: Tensor) -> Tensor:
        """What the actor climbs. The mean (Chen et al. 2021) is less wary of untried actions."""
        critics = [critic.online for critic in self.critics]
        if self.options.actor_maximizes == "min":
            return lowest(critics, obs, action)
        return torch.cat([critic(obs, action) for critic in critics], dim=1).mean(dim=1)

    def errors(self, batch: Inputs[Tensor]) -> Tensor:
        return self.critics_errors(batch, self.targets(batch, torch.zeros_like(batch.action)))

    def expect(self, obs: Encoded) -> Tensor:
        mean, _ = gaussian(self.actor.online(obs))
        return lowest([critic.online for critic in self.critics], obs, mean.tanh())

    @torch.no_grad()
    def targets(self, batch: Inputs[Tensor], noise: Tensor) -> Tensor:
        action, log_prob = self.sample(batch.next_obs, noise)
        values = torch.cat([critic.target(batch.next_obs, action) for critic in self.critics], 1)
        later = values.mean(dim=1).lerp(values.amin(dim=1), self.pessimism)
        return batch.reward + batch.discount * (later - self.log_temperature.exp() * log_prob)
