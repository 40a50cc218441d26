"""Rainbow (Hessel et al. 2018): DQN with noisy layers, that learns each return's distribution.

The distribution is a set of quantiles (Dabney et al. 2018), which need no bounds on the return.
Double Q and dueling are DQN's own switches, and n-step returns and priorities are the memory's.
"""

from typing import Annotated, Any, Literal

import numpy as np
import torch
from gymnasium import Space
from pydantic import Field
from torch import Tensor

from .agent import Inputs, Metrics
from .dqn import DQN, DQNOptions
from .networks.encoder import Encoded
from .networks.network import Network
from .networks.noisy import perturbed
from .networks.spec import NetworkSpec
from .options import Count, Hidden, Share

FAR = 1e6
"""Moves the bend of Huber's loss beyond any error, where it would mute rare rewards."""


class RainbowOptions(DQNOptions):
    hidden: Hidden = Field([64, 64])
    clip_double: Literal[False] = False
    advantage_learning: Annotated[Share, Field(lt=1)] = 0.0
    epsilon_hold: Count = 1
    quantiles: Annotated[Count, Field(le=1000)] = 16
    noisy: bool = True
    dueling: bool = True
    loss: Literal["huber", "mse"] = "huber"


class Rainbow(DQN):
    Options = RainbowOptions
    options: RainbowOptions

    def build(self, observation_space: Space[Any], action_space: Any) -> None:
        super().build(observation_space, action_space)
        count = self.options.quantiles
        self.levels = (torch.arange(count, device=self.device)[:, None] + 0.5) / count
        """The share of returns that should lie below each quantile."""

    def spec(self) -> NetworkSpec:
        return super().spec()._replace(noisy=self.options.noisy, quantiles=self.options.quantiles)

    def improve_extras(self, count: int) -> tuple[np.ndarray]:
        return (self.rng.standard_normal((2, self.explorer.noise_size), np.float32),)

    def improve(self, batch: Inputs[Tensor], *extras: Any) -> tuple[Tensor, Metrics]:
        ours, theirs = extras[0]
        with perturbed(self.q.online, ours), perturbed(self.q.target, theirs):
            values, targets = self.values(batch), self.targets(batch)
        errors, shaped = (values - targets).mean(dim=1), values
        if self.options.heavy_tails:  # Quantiles miss rare rewards, so the mean is fitted apart.
            shaped = values - (errors - errors.detach())[:, None]
        gaps = shaped[:, :, None] - targets[:, None, :]
        # A quantile at level τ is pulled up by a target with weight τ, and down with 1 - τ.
        tilt = torch.addcmul(2 * self.levels, gaps.detach().sign().relu(), 2 - 4 * self.levels)
        loss = self.loss(gaps, batch.weight[:, None, None] * tilt)
        if self.options.heavy_tails:
            loss = loss + FAR**2 * self.loss(errors / FAR, batch.weight)
        self.q.minimize(loss, self.lr_tensor, self.max_norm)
        if self.update_tau:
            self.q.follow(self.update_tau)
        return errors.abs(), {"loss/q": loss, "train/q": values.mean()}

    def errors(self, batch: Inputs[Tensor]) -> Tensor:
        return (self.values(batch) - self.targets(batch)).mean(dim=1).abs()

    def values(self, batch: Inputs[Tensor]) -> Tensor:
        """(n, quantiles), for the action that was taken."""
        return self.quantiles(self.q.online, batch.obs, batch.action)

    @torch.no_grad()
    def targets(self, batch: Inputs[Tensor]) -> Tensor:
        chooser = self.q.online if self.options.double else self.q.target
        best = self.choices.argmax(chooser(batch.next_obs))
        later = self.quantiles(self.q.target, batch.next_obs, best)
        return self.shaped_reward(batch)[:, None] + batch.discount[:, None] * later

    def quantiles(self, network: Network, obs: Encoded, action: Tensor) -> Tensor:
        branches, count = self.choices.branches, self.options.quantiles
        table = network.quantiles(obs).view(-1, self.choices.width, count)
        picked = table.gather(1, action.view(-1, 1, 1).expand(-1, 1, count))
        return picked.view(-1, branches, count).mean(dim=1)
