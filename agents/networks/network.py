"""The one network that serves as Q-function, actor and critic."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from ...common.checks import check_fits
from .encoder import Encoded, Encoder
from .noisy import NoisyLinear, make_noisy


class Design(NamedTuple):
    """How a network differs from a plain perceptron."""

    layer_norm: bool = False
    body: Callable[[int, int], nn.Module] | None = None
    """Makes a module, from its numbers of inputs and outputs, to use in the perceptron's place."""
    streams: int = 1
    """With 2, a dueling network's value has a last hidden layer of its own."""
    noisy: bool = False
    quantiles: int = 1
    """How many quantiles each output is the mean of."""
    convolutions: Sequence[Sequence[int]] | None = None
    """Each one's number of filters, their size and their stride. None: by the image's size."""
    subtract_background: bool = False
    """Whether it reads each pixel's distance from its mean."""


PLAIN = Design()


class Network(nn.Module):
    """A ReLU perceptron, behind convolutions for each image in the observation.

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
        design: Design = PLAIN,
    ) -> None:
        super().__init__()
        self.peak, self.dueling, self.design = encoder.peak, dueling, design
        self.vector_size, self.mask_size = encoder.size, encoder.mask_size
        self.masks_outputs = bool(self.mask_size) and outputs == self.mask_size
        self.convolutions: nn.Module | None = None
        self.eyes: list[tuple[str, float]] = []
        """For each image, the name of its convolutions and what its values are divided by."""
        features = encoder.size
        if design.convolutions and not encoder.images:
            raise ValueError("convolutions are given, but the observation has no image")
        for image in encoder.images:
            self.eyes.append((name := f"convolutions{len(self.eyes) or ''}", image.peak))
            convolutions, size = _convolutions(design.convolutions, *image.shape)
            setattr(self, name, convolutions)
            features += size

        two_streams = dueling and design.streams == 2 and bool(hidden) and design.body is None
        outputs = (outputs + (dueling and not two_streams)) * design.quantiles
        self.sizes = [features + actions, *(hidden if design.body is None else ()), outputs]
        self.size = sum((m + 1) * n for m, n in pairwise(self.sizes))
        """How many weights the perceptron has."""
        check_fits(f"a network of sizes {self.sizes}", 32 * self.size)
        self.body = None if design.body is None else _checked(design.body, *self.sizes)
        self.value = None
        if self.body is None:
            self.layers = nn.ModuleList(nn.Linear(m, n) for m, n in pairwise(self.sizes))
            self.norms = nn.ModuleList(nn.LayerNorm(n) for n in hidden if design.layer_norm)
        if two_streams:
            m, n = self.sizes[-3:-1]
            norm = [nn.LayerNorm(n)] if design.layer_norm else []
            last = nn.Linear(n, design.quantiles)
            self.value = nn.Sequential(nn.Linear(m, n), *norm, nn.ReLU(), last)
        if design.noisy:
            make_noisy(self)

    def forward(self, obs: Encoded, action: Tensor | None = None) -> Tensor:
        """(n, outputs). An illegal action's output is below every legal one's."""
        x = self.spread_out(obs, action)
        if self.design.quantiles > 1:
            x = x.view(len(x), -1, self.design.quantiles).mean(dim=2)
        if self.masks_outputs:
            legal = (obs[0] if isinstance(obs, tuple) else obs)[:, self.vector_size :]
            lowest = x.detach().amin(dim=1, keepdim=True)
            x = torch.where(legal > 0, x, lowest - lowest.abs() - 1)
        return x

    def spread_out(self, obs: Encoded, action: Tensor | None = None) -> Tensor:
        """(n, outputs * quantiles): each output's quantiles, side by side."""
        x, value = self.features(obs, action), None
        if self.body is not None:
            x = self.body(x)
        else:
            *hidden, last = self.layers
            for depth, layer in enumerate(hidden):
                if self.value is not None and layer is hidden[-1]:
                    value = self.value(x)
                x = layer(x)
                x = (self.norms[depth](x) if self.norms else x).relu()
            x = last(x)
        if self.dueling:
            x = x.view(len(x), -1, self.design.quantiles)
            value, advantage = (x[:, :1], x[:, 1:]) if value is None else (value[:, None], x)
            x = (value + advantage - advantage.mean(dim=1, keepdim=True)).flatten(1)
        return cast(Tensor, x)

    def features(self, obs: Encoded, action: Tensor | None) -> Any:
        parts = list(obs) if isinstance(obs, tuple) else [obs]
        if self.mask_size:
            parts[0] = parts[0][:, : self.vector_size]
        for at, (name, peak) in enumerate(self.eyes, len(parts) - len(self.eyes)):
            layout = torch.channels_last if len(parts[at]) > 1 else torch.contiguous_format
            pixels = parts[at].to(torch.float32, memory_format=layout)  # Whichever is quicker.
            parts[at] = getattr(self, name)(pixels / peak)
        parts += [] if action is None else [action]
        return torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]


_WITHOUT_MODES = {Network, NoisyLinear, nn.Linear, nn.LayerNorm, nn.ReLU, nn.ModuleList}


@contextlib.contextmanager
def evaluating(*networks: nn.Module) -> Iterator[None]:
    """No gradients, no dropout, and no change to batch normalization's statistics."""
    modules = (module for network in networks for module in network.modules())
    switched = [m for m in modules if type(m) not in _WITHOUT_MODES and m.training]
    try:
        for module in switched:
            module.training = False
        with torch.no_grad():
            yield
    finally:
        for module in switched:
            module.training = True


def _checked(make: Callable[[int, int], nn.Module], inputs: int, outputs: int) -> nn.Module:
    with evaluating(body := make(inputs, outputs)):
        found = body(torch.zeros(2, inputs))
    if (shape := tuple(getattr(found, "shape", ()))) != (2, outputs):
        made = f"{type(body).__name__}({inputs}, {outputs})"
        raise ValueError(f"for 2 rows of inputs, {made} must return (2, {outputs}), not {shape}")
    return body


def _convolutions(
    wanted: Sequence[Sequence[int]] | None, channels: int, height: int, width: int
) -> tuple[nn.Module, int]:
    """By default those of Mnih et al. 2015, or a single small one for images too small for them."""
    usual = [(32, 8, 4), (64, 4, 2), (64, 3, 1)] if min(height, width) >= 36 else [(16, 3, 1)]
    layers: list[nn.Module] = []
    for filters, size, stride in wanted or usual:
        if size > min(height, width):
            raise ValueError(f"convolutions of size {size} do not fit in {height}×{width} pixels")
        check_fits(f"convolutions with {filters} filters", 32 * filters * channels * size**2)
        layers += [nn.Conv2d(channels, filters, size, stride), nn.ReLU()]
        channels = filters
        height, width = (height - size) // stride + 1, (width - size) // stride + 1
    return nn.Sequential(*layers, nn.Flatten()), channels * height * width
