"""A network that is being trained: its weights, its target copy and its optimizer."""

import copy
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..common.checks import whole
from ..common.state import State

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
ROWS = ("online", "target", "adam_mean", "adam_square")

N = TypeVar("N", bound=torch.nn.Module)


class Learner(Generic[N]):
    """All of its numbers are rows of one matrix, `data`, which the two modules merely view.

    So Adam and the target's update are a few operations on flat vectors, and compiled code can
    train the same weights in place.
    """

    def __init__(self, network: N, device: torch.device) -> None:
        weights = torch.nn.utils.parameters_to_vector(network.parameters()).detach()
        self.data = torch.zeros(len(ROWS), len(weights), device=device)
        self.data[:2] = weights
        self._weights, self._target_weights, self._mean, self._square = self.data
        self.online, self.target = network, copy.deepcopy(network).requires_grad_(False)
        for module, row in zip((self.online, self.target), self.data, strict=False):
            torch.nn.utils.vector_to_parameters(row, module.to(device).parameters())
        self.parameters = list(self.online.parameters())
        self.steps = 0

    def minimize(self, loss: Tensor, rate: float, max_norm: float) -> None:
        """One step of Adam (Kingma and Ba 2015), on a gradient no longer than `max_norm`."""
        gradient = torch.cat([g.reshape(-1) for g in torch.autograd.grad(loss, self.parameters)])
        if max_norm < float("inf"):
            gradient *= (max_norm / (torch.linalg.vector_norm(gradient) + 1e-6)).clamp(max=1)
        self.steps += 1
        weights, mean, square = self._weights, self._mean, self._square
        mean.lerp_(gradient, 1 - BETA1)
        square.lerp_(gradient.square_(), 1 - BETA2)
        spread = square.div(1 - BETA2**self.steps).sqrt_().add_(EPSILON)
        weights.addcdiv_(mean, spread, value=-rate / (1 - BETA1**self.steps))

    def follow(self, tau: float) -> None:
        """Move the target a share `tau` of the way to the online network."""
        self._target_weights.lerp_(self._weights, tau)

    def state(self) -> State:
        return {"steps": self.steps, **dict(zip(ROWS, self.data.cpu().numpy(), strict=True))}

    def restore(self, state: State) -> None:
        rows = torch.from_numpy(np.stack([state[name] for name in ROWS]))
        if rows.shape != self.data.shape:
            raise ValueError(f"{rows.shape[1]} weights were saved, expected {self.data.shape[1]}")
        self.data.copy_(rows)
        self.steps = whole("steps", state["steps"], 0)
