"""The one network that serves as Q-function, actor and critic."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, cast

import torch
from torch import Tensor, nn

from ...common.checks import check_fits
from .encoder import Encoded, Encoder
from .heavy_tails import HeavyTails
from .noisy import make_noisy
from .spec import PLAIN, NetworkSpec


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
        spec: NetworkSpec = PLAIN,
    ) -> None:
        super().__init__()
        self.spec = spec
        self.heavy_tails = spec.heavy_tails and (encoder.choices is not None or actions > 0)
        self.vector_size, self.mask_size = encoder.size, encoder.mask_size
        self.masks_outputs = bool(self.mask_size) and outputs == self.mask_size
        self.image_encoders: list[tuple[str, float]] = []
        """For each image, the name of its convolutions and what its values are divided by."""
        features, self.has_summary = encoder.size + encoder.summary_size, encoder.summary_size > 0
        for image in encoder.images:
            name = f"convolutions{len(self.image_encoders) or ''}"
            self.image_encoders.append((name, image.peak))
            convolutions, size = _convolutions(spec.convolutions, *image.shape)
            setattr(self, name, convolutions)
            features += size

        two_streams = spec.dueling and spec.streams == 2 and bool(hidden) and spec.body is None
        outputs = (outputs + (spec.dueling and not two_streams)) * spec.quantiles + self.heavy_tails
        sizes = [features + actions, *(hidden if spec.body is None else ()), outputs]
        weights = sum((m + 1) * n for m, n in pairwise(sizes))
        check_fits(f"a network of sizes {sizes}", 32 * weights)
        self.body = None if spec.body is None else _checked(spec.body, *sizes)
        self.value = None
        if self.body is None:
            self.layers = nn.ModuleList(nn.Linear(m, n) for m, n in pairwise(sizes))
            self.norms = nn.ModuleList(nn.LayerNorm(n) for n in hidden if spec.layer_norm)
        if two_streams:
            m, n = sizes[-3:-1]
            norm = [nn.LayerNorm(n)] if spec.layer_norm else []
            last = nn.Linear(n, spec.quantiles)
            self.value = nn.Sequential(nn.Linear(m, n), *norm, nn.ReLU(), last)
        if spec.noisy:
            make_noisy(self)

    def forward(self, obs: Encoded, action: Tensor | None = None) -> Tensor:
        """(n, outputs). An illegal action's output is below every legal one's."""
        x = self.quantiles(obs, action)
        if self.spec.quantiles > 1:
            x = x.view(len(x), -1, self.spec.quantiles).mean(dim=2)
        if self.masks_outputs:
            legal = (obs[0] if isinstance(obs, tuple) else obs)[:, self.vector_size :]
            lowest = x.detach().amin(dim=1, keepdim=True)
            x = torch.where(legal > 0, x, lowest - lowest.abs() - 1)
        return x

    def quantiles(self, obs: Encoded, action: Tensor | None = None) -> Tensor:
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
        if self.heavy_tails:
            x, log_size = x[:, :-1], x[:, -1:]
        if self.spec.dueling:
            x = x.reshape(len(x), -1, self.spec.quantiles)
            value, advantage = (x[:, :1], x[:, 1:]) if value is None else (value[:, None], x)
            x = (value + advantage - advantage.mean(dim=1, keepdim=True)).flatten(1)
        if self.heavy_tails:
            is_fitted = action is None or not action.requires_grad
            x = HeavyTails.apply(x, log_size, self.spec.knee, is_fitted)  # type: ignore[no-untyped-call]
        return cast(Tensor, x)

    def features(self, obs: Encoded, action: Tensor | None) -> Any:
        parts = list(obs) if isinstance(obs, tuple) else [obs]
        if self.mask_size:
            parts[0] = parts[0][:, : self.vector_size]
        first_image = len(parts) - len(self.image_encoders) - self.has_summary
        for at, (name, peak) in enumerate(self.image_encoders, first_image):
            layout = torch.channels_last if len(parts[at]) > 1 else torch.contiguous_format
            pixels = parts[at].to(torch.float32, memory_format=layout)  # Whichever is quicker.
            parts[at] = getattr(self, name)(pixels / peak)
        parts += [] if action is None else [action]
        return torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]


@contextlib.contextmanager
def evaluating(*networks: nn.Module, gradients: bool = False) -> Iterator[None]:
    """No dropout, no change to batch normalization's statistics, and by default no gradients."""
    # Through vars, since Module.__setattr__ is slow and the engine watches what is read.
    switched = [x for network in networks for x in map(vars, network.modules()) if x["training"]]
    try:
        for attributes in switched:
            attributes["training"] = False
        with torch.set_grad_enabled(gradients):
            yield
    finally:
        for attributes in switched:
            attributes["training"] = True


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
