"""A network that is being trained: its weights, its target copy and its optimizer."""

import copy
import math
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..common.checks import whole
from ..common.state import State

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
ROWS = ("online", "target", "adam_mean", "adam_square")

N = TypeVar("N", bound=torch.nn.Module)


class Learner(Generic[N]):
    """An online network, its target network and its Adam optimizer.

    Both networks' weights and Adam's moments are rows of one matrix, `data`, which the modules
    view. So a gradient step and a Polyak update are a few operations on flat vectors.
    """

    def __init__(self, network: N, device: torch.device) -> None:
        weights = torch.nn.utils.parameters_to_vector(network.parameters()).detach()
        self.data = torch.zeros(len(ROWS), len(weights), device=device)
        self.data[:2] = weights
        self.online, self.target = network, copy.deepcopy(network).requires_grad_(False).eval()
        self._share_weights()
        self.parameters = list(self.online.parameters())
        self.decay: float | None = None
        """Weight decay, as in AdamW. If it is left at None, an agent sets it to its option."""
        self.shared: tuple[Tensor, Tensor] | None = None
        """An input that another learner computes, and the sum of its gradients from `minimize`."""
        self._steps = torch.zeros((), dtype=torch.int64)  # A tensor, so that a replay counts too.

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        """A copy's parameters have storages of their own, where no step would reach them."""
        vars(self).update(attributes)
        self._share_weights()

    def _share_weights(self) -> None:
        self._weights, self._target_weights, self._mean, self._square = self.data
        for module, row in zip((self.online, self.target), self.data, strict=False):
            torch.nn.utils.vector_to_parameters(row, module.to(row.device).parameters())

    @property
    def buffers(self) -> list[tuple[Tensor, Tensor]]:
        """What else the modules keep, such as running statistics, which they may replace."""
        return list(zip(self.online.buffers(), self.target.buffers(), strict=True))

    @property
    def steps(self) -> int:
        return int(self._steps.item())

    @steps.setter
    def steps(self, count: int) -> None:
        self._steps.fill_(count)

    def minimize(self, loss: Tensor, lr: float | Tensor, max_norm: float) -> None:
        """One step of Adam (Kingma and Ba 2015), with gradient-norm clipping."""
        trained = [p for p in self.parameters if p.requires_grad]
        wanted = trained if self.shared is None else [*trained, self.shared[0]]
        # In PyTorch 2.6, the zeros of an unused weight would require a gradient themselves.
        grads = [g.detach() for g in torch.autograd.grad(loss, wanted, materialize_grads=True)]
        found = dict(zip(wanted, grads, strict=True))
        if self.shared is not None:
            self.shared[1].add_(grads[-1])
        frozen = [(p, p.detach().clone()) for p in self.parameters if not p.requires_grad]
        found |= {p: torch.zeros_like(p) for p, _ in frozen}
        gradient = torch.cat([found[p].reshape(-1) for p in self.parameters])
        if max_norm < float("inf"):
            gradient *= (max_norm / (torch.linalg.vector_norm(gradient) + 1e-6)).clamp(max=1)
        steps = self._steps.add_(1).float()
        # The moments start at 0, and so are too small by these factors, 1 - beta**steps.
        first, second = (-torch.expm1(steps * math.log(beta or 1e-30)) for beta in (BETA1, BETA2))
        epsilon, step_size = EPSILON * second.sqrt(), lr * second.sqrt() / first
        weights, mean, square = self._weights, self._mean, self._square
        if self.decay:
            weights.mul_(1 - lr * self.decay)
        mean.lerp_(gradient, 1 - BETA1)
        square.lerp_(gradient.square_(), 1 - BETA2)
        spread = square.sqrt().add_(epsilon)
        weights.addcdiv_(mean * step_size, spread, value=-1)
        for parameter, value in frozen:
            parameter.detach().copy_(value)

    def follow(self, tau: float) -> None:
        """Polyak-average the target network. A `tau` of 1 copies the online network."""
        self._target_weights.lerp_(self._weights, tau)
        for online, target in self.buffers:
            mean = target.lerp(online, tau) if target.is_floating_point() else online
            target.copy_(torch.where(mean.isnan(), online, mean))  # A mask may hold infinities.

    def is_whole(self) -> bool:
        """Whether the module still views `data`. Assigning to a parameter's `.data` ends that."""
        home = self.data.untyped_storage().data_ptr()
        return all(p.untyped_storage().data_ptr() == home for p in self.online.parameters())

    def state(self) -> State:
        state = {"steps": self.steps, **dict(zip(ROWS, self.data.cpu().numpy(), strict=True))}
        buffers = [[x.cpu().numpy() for x in pair] for pair in self.buffers]
        return state | {"buffers": buffers}

    def restore(self, state: State) -> None:
        rows = torch.from_numpy(np.stack([state[name] for name in ROWS]))
        if rows.shape != self.data.shape:
            raise ValueError(f"{rows.shape[1]} weights were saved, expected {self.data.shape[1]}")
        self.data.copy_(rows)
        self.steps = whole("steps", state["steps"], 0)
        for pair, saved in zip(self.buffers, state["buffers"] if self.buffers else [], strict=True):
            for buffer, value in zip(pair, saved, strict=True):
                buffer.copy_(torch.tensor(value).view(buffer.shape))
