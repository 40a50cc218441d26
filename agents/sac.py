"""Soft actor-critic, with the learned temperature (Haarnoja et al. 2018)."""

import math
from typing import Any, Literal

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor, nn

from ..common.nested import batch_length
from .actor_critic import ActorCritic, ActorCriticOptions, lowest
from .agent import Inputs, Metrics
from .exploration import Noise
from .learner import Learner
from .networks.encoder import Encoded, count_rows
from .networks.network import evaluating
from .options import Number, Positive, Rate

LOG_STD_RANGE = -10.0, 2.0


class SACOptions(ActorCriticOptions):
    temperature: Positive
    learn_temperature: bool
    target_entropy: Number
    ou_theta: Rate
    actor_maximizes: Literal["min", "mean"] = "min"


class SAC(ActorCritic[SACOptions]):
    """It maximizes reward plus the temperature times its policy's entropy."""

    Options = SACOptions
    explorer: Noise

    def build(self, observation_space: Space[Any], action_space: Any) -> None:
        self.build_learners(self.make_policy(observation_space, action_space, gaussian=True))
        self.log_temperature = nn.Parameter(torch.tensor(math.log(self.options.temperature)))
        self.thermostat = Learner(nn.ParameterList([self.log_temperature]), self.device)
        self.thermostat.decay = 0.0
        self.learners["temperature"] = self.thermostat
        self.explorer = Noise(self.options.ou_theta, self.rng)

    def act(self, obs: Any) -> np.ndarray:
        inputs = self.policy.encode(obs)
        noise = self.explorer.draw((count_rows(inputs), self.scale.size))
        return self.scale.to_env(self.compute(self.explore, inputs, noise))

    def act_in_warmup(self, obs: Any) -> np.ndarray:
        """Wide noise that drifts, since the policy may narrow before it finds a distant reward."""
        shape = batch_length(obs), self.scale.size
        return self.scale.to_env(np.tanh(1.5 * self.explorer.draw(shape)))

    def explore(self, obs: Encoded, noise: Tensor) -> Tensor:
        with evaluating(self.actor.online):
            mean, log_std = self.gaussian(obs)
            return mean.addcmul(log_std.exp(), noise).tanh()

    def gaussian(self, obs: Encoded) -> tuple[Tensor, Tensor]:
        """The mean and log standard deviation of the actions, before tanh squashes them."""
        mean, log_std = self.actor.online(obs).chunk(2, dim=1)
        return mean, log_std.clamp(*LOG_STD_RANGE)

    def sample(self, obs: Encoded, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The actions that standard normal `noise` gives, and their log-probabilities."""
        mean, log_std = self.gaussian(obs)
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
        loss = (batch.weight * (temperature * log_prob - self.worth(batch.obs, action))).mean()
        self.fit_actor(loss)
        entropy = -(batch.weight * log_prob.detach()).sum() / batch.weight.sum()
        if self.options.learn_temperature:
            surplus = entropy - self.options.target_entropy * self.scale.size
            self.thermostat.minimize(self.log_temperature * surplus, self.lr_tensor, math.inf)
        more = {"loss/actor": loss, "train/entropy": entropy, "train/temperature": temperature}
        return errors, metrics | more

    def worth(self, obs: Encoded, action: Tensor) -> Tensor:
        """What the actor climbs. The mean (Chen et al. 2021) is less wary of untried actions."""
        critics = [critic.online for critic in self.critics]
        if self.options.actor_maximizes == "min":
            return lowest(critics, obs, action)
        return torch.cat([critic(obs, action) for critic in critics], dim=1).mean(dim=1)

    def errors(self, batch: Inputs[Tensor]) -> Tensor:
        return self.critics_errors(batch, self.targets(batch, torch.zeros_like(batch.action)))

    def expect(self, obs: Encoded) -> Tensor:
        return lowest([critic.online for critic in self.critics], obs, self.gaussian(obs)[0].tanh())

    @torch.no_grad()
    def targets(self, batch: Inputs[Tensor], noise: Tensor) -> Tensor:
        action, log_prob = self.sample(batch.next_obs, noise)
        later = lowest([critic.target for critic in self.critics], batch.next_obs, action)
        return batch.reward + batch.discount * (later - self.log_temperature.exp() * log_prob)
