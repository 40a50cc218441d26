"""Noisy layers (Fortunato et al. 2018), whose learned noise explores where the agent is unsure."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn


class LayerNoise(nn.Module):
    """The learned noise of a linear layer. There is none, except inside `perturbed`."""

    def __init__(self, layer: nn.Linear, adopted: Sequence[str] = ()) -> None:
        super().__init__()
        self.in_features, self.out_features = layer.in_features, layer.out_features
        for name in adopted:
            self.register_parameter(name, getattr(layer, name))
        sigma, shape = 0.5 / layer.in_features**0.5, (layer.out_features, layer.in_features)
        self.weight_sigma = nn.Parameter(torch.full(shape, sigma))
        self.bias_sigma = nn.Parameter(torch.full(shape[:1], sigma))
        self.noise: tuple[Tensor, ...] | None = None
        """A number for each input, and one for each output. A weight's noise is their product."""


class NoisyLinear(LayerNoise):
    """A plain linear layer and its noise in one, which saves a matrix product."""

    weight: Tensor
    bias: Tensor | None

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__(layer, ("weight", "bias"))

    def forward(self, x: Tensor) -> Tensor:
        if self.noise is None:
            return nn.functional.linear(x, self.weight, self.bias)
        into, out = self.noise
        weight = self.weight.addcmul(self.weight_sigma, out[:, None] * into)
        bias = self.bias_sigma * out
        return nn.functional.linear(x, weight, bias if self.bias is None else self.bias + bias)


def make_noisy(module: nn.Module) -> None:
    """Give noise to each linear layer in `module`."""
    for name, child in module.named_children():
        if type(child) is nn.Linear and not (child._forward_pre_hooks or child._forward_hooks):
            setattr(module, name, NoisyLinear(child))
        elif isinstance(child, nn.Linear):  # It computes its weights, as with spectral_norm.
            child.added_noise = LayerNoise(child)
            child.register_forward_hook(_add_noise)
        else:
            make_noisy(child)


def noise_sizes(network: nn.Module) -> dict[LayerNoise, int]:
    layers = (layer for layer in network.modules() if isinstance(layer, LayerNoise))
    return {layer: layer.in_features + layer.out_features for layer in layers}


@contextlib.contextmanager
def perturbed(network: nn.Module, normal: Tensor) -> Iterator[None]:
    """`normal` has one standard normal number for each of the network's `noise_sizes`."""
    sizes = noise_sizes(network)
    if sizes:
        noise = normal.sign() * normal.abs().sqrt()
        for layer, share in zip(sizes, torch.split(noise, [*sizes.values()]), strict=True):
            layer.noise = share[: layer.in_features], share[layer.in_features :]
    try:
        yield
    finally:
        for layer in sizes:
            layer.noise = None


def _add_noise(layer: Any, args: tuple[Tensor], result: Tensor) -> Any:
    if (added := layer.added_noise).noise is None:
        return result
    into, out = added.noise
    return result + out * nn.functional.linear(args[0] * into, added.weight_sigma, added.bias_sigma)
