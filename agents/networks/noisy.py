"""Noisy layers (Fortunato et al. 2018), whose learned noise explores where the agent is unsure."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor, nn


class NoisyLinear(nn.Module):
    """A linear layer that has its mean weights, except inside `perturbed`."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias
        self.in_features, self.out_features = layer.in_features, layer.out_features
        sigma = 0.5 / layer.in_features**0.5
        self.weight_sigma = nn.Parameter(torch.full_like(layer.weight, sigma))
        self.bias_sigma = nn.Parameter(torch.full((layer.out_features,), sigma))
        self.noise: Tensor | None = None
        """One number for each input and each output. A weight's noise is the product of its two."""

    def forward(self, x: Tensor) -> Tensor:
        if self.noise is None:
            return nn.functional.linear(x, self.weight, self.bias)
        into, out = self.noise[: self.in_features], self.noise[self.in_features :]
        weight = self.weight.addcmul(self.weight_sigma, out[:, None] * into)
        bias = self.bias_sigma * out
        return nn.functional.linear(x, weight, bias if self.bias is None else self.bias + bias)


def make_noisy(module: nn.Module) -> None:
    """Replace each linear layer in `module`."""
    for name, child in module.named_children():
        if type(child) is nn.Linear:
            setattr(module, name, NoisyLinear(child))
        else:
            make_noisy(child)


def noise_sizes(network: nn.Module) -> dict[NoisyLinear, int]:
    layers = (layer for layer in network.modules() if isinstance(layer, NoisyLinear))
    return {layer: layer.in_features + layer.out_features for layer in layers}


@contextlib.contextmanager
def perturbed(network: nn.Module, normal: Tensor) -> Iterator[None]:
    """`normal` has one standard normal number for each of the network's `noise_sizes`."""
    sizes = noise_sizes(network)
    if sizes:
        noise = normal.sign() * normal.abs().sqrt()
        for layer, share in zip(sizes, torch.split(noise, [*sizes.values()]), strict=True):
            layer.noise = share
    try:
        yield
    finally:
        for layer in sizes:
            layer.noise = None
