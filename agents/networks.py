"""The one network that serves as Q-function, actor and critic."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, cast

import torch
from torch import Tensor, nn

from ..common.checks import check_fits
from .encoding import Encoder


class Network(nn.Module):
    """A ReLU perceptron, behind convolutions if the observation is an image.

    A critic's `actions` join the observation's features. A dueling network (Wang et al. 2016) has
    one more output, the state's value, and the others are advantages.
    """

    def __init__(
        self,
        encoder: Encoder,
        hidden: Sequence[int],
        outputs: int,
        actions: int = 0,
        dueling: bool = False,
    ) -> None:
        super().__init__()
        self.peak, self.dueling = encoder.peak, dueling
        self.convolutions, features = None, encoder.size
        if encoder.image is not None:
            self.convolutions, features = _convolutions(*encoder.image)
        self.sizes = [features + actions, *hidden, outputs + dueling]
        self.size = sum((m + 1) * n for m, n in pairwise(self.sizes))
        """How many weights the perceptron has."""
        check_fits(f"a network of sizes {self.sizes}", 32 * self.size)
        self.layers = nn.ModuleList(nn.Linear(m, n) for m, n in pairwise(self.sizes))

    def forward(self, obs: Tensor, action: Tensor | None = None) -> Tensor:
        x: Any = obs if self.convolutions is None else self.convolutions(obs.float() / self.peak)
        if action is not None:
            x = torch.cat([x, action], dim=1)
        *hidden, last = self.layers
        for layer in hidden:
            x = layer(x).relu()
        x = last(x)
        if self.dueling:
            value, advantage = x[:, :1], x[:, 1:]
            x = value + advantage - advantage.mean(dim=1, keepdim=True)
        return cast(Tensor, x)


def _convolutions(channels: int, height: int, width: int) -> tuple[nn.Module, int]:
    """Those of Mnih et al. 2015, or a single small one for images too small for them."""
    large = min(height, width) >= 36
    layers: list[nn.Module] = []
    for filters, size, stride in [(32, 8, 4), (64, 4, 2), (64, 3, 1)] if large else [(16, 3, 1)]:
        layers += [nn.Conv2d(channels, filters, size, stride), nn.ReLU()]
        channels = filters
        height, width = (height - size) // stride + 1, (width - size) // stride + 1
    return nn.Sequential(*layers, nn.Flatten()), channels * height * width
