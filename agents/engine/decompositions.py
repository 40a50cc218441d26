"""Decompositions of operations into simpler ones, so that they need no kernel of their own.

Each takes the arguments of the `torch.ops.aten` operation of its name, and changes none of them.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .program import require

aten = torch.ops.aten
_NONE, _MEAN, _SUM = range(3)
_POWERS: dict[float, Callable[[Tensor], Tensor]] = {
    1: torch.clone,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: torch.sqrt,
    -0.5: torch.rsqrt,
    -1: torch.reciprocal,
    -2: lambda x: (x * x).reciprocal(),
}


def _power(self: Any, exponent: Any) -> Tensor:
    require(not isinstance(exponent, Tensor) and exponent in _POWERS)
    return _POWERS[exponent](self)


def _mean(self: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    total = self.sum(dim, keepdim)
    return total / (self.numel() // total.numel())


def _variance(self: Tensor, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Any:
    total = (self - self.mean(dim, True)).square().sum(dim, keepdim)
    return total / max(0, self.numel() // total.numel() - (1 if correction is None else correction))


def _norm(self: Tensor, ord: float, dim: Any, keepdim: bool) -> Tensor:
    require(ord in (1, 2))
    if ord == 1:
        return self.abs().sum(dim, keepdim)
    if dim is None and self.dim() == 1 and not keepdim:
        return (self[None] @ self[:, None]).sqrt()[0, 0]
    return self.square().sum(dim, keepdim).sqrt()


def _softmax(self: Tensor, dim: int) -> Tensor:
    powers = (self - self.amax(dim, True)).exp()
    return powers / powers.sum(dim, True)


def _log_softmax(self: Tensor, dim: int) -> Tensor:
    shifted = self - self.amax(dim, True)
    return shifted - shifted.exp().sum(dim, True).log()


def _logsumexp(self: Tensor, dim: Any, keepdim: bool) -> Tensor:
    top = self.amax(dim, True)
    top = top.masked_fill(top.abs() == math.inf, 0)
    total = (self - top).exp().sum(dim, keepdim).log()
    return total + top.view(total.shape)


def _reduced(losses: Tensor, reduction: int) -> Tensor:
    return losses if reduction == _NONE else losses.mean() if reduction == _MEAN else losses.sum()


def _spread(grad_output: Tensor, self: Tensor, reduction: int) -> Tensor:
    return grad_output / self.numel() if reduction == _MEAN else grad_output


def _huber(self: Tensor, target: Tensor, reduction: int, delta: float) -> Tensor:
    require(delta > 0)
    return _reduced(aten.huber_loss(self, target, _NONE, delta), reduction)


def _huber_back(grad_output: Any, self: Any, target: Any, reduction: int, delta: float) -> Any:
    require(delta > 0)
    grad = _spread(grad_output, self, reduction).expand(self.shape)
    return aten.huber_loss_backward(grad, self, target, _NONE, delta)


def _clamp(self: Tensor, min: Any, max: Any) -> Tensor:
    def bound(given: Any, otherwise: float) -> Any:
        if given is not None:
            return given
        return self.new_full((), otherwise) if Tensor in (type(min), type(max)) else otherwise

    require(self.dtype.is_floating_point)
    return self.clamp(bound(min, -math.inf), bound(max, math.inf))


def _batch_norm(
    input: Tensor,
    weight: Any,
    bias: Any,
    running_mean: Any,
    running_var: Any,
    training: bool,
    momentum: float,
    eps: float,
) -> Any:
    """Batch normalization in eval mode. Training mode writes to the running statistics."""
    require(not training and input.dim() == 2)
    out = (input - running_mean) * (running_var + eps).rsqrt()
    out = out if weight is None else out * weight
    return out if bias is None else out + bias, None, None


def _boolean(function: Callable[..., Tensor], *inputs: Any) -> Tensor:
    require(all(isinstance(x, Tensor) and x.dtype == torch.bool for x in inputs))
    return function(*inputs)


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "pow": _power,
    "sgn": lambda self: self.sign(),
    "isnan": lambda self: self != self,
    "clamp": _clamp,
    "clamp_min": lambda self, min: self.clamp(min=min),
    "clamp_max": lambda self, max: self.clamp(max=max),
    "hardtanh": lambda self, min_val, max_val: self.clamp(min_val, max_val),
    "hardtanh_backward": lambda grad_output, self, min_val, max_val: grad_output.masked_fill(
        (self <= min_val) | (self >= max_val), 0
    ),
    "bitwise_and": lambda self, other: _boolean(torch.logical_and, self, other),
    "bitwise_or": lambda self, other: _boolean(torch.logical_or, self, other),
    "bitwise_not": lambda self: _boolean(torch.logical_not, self),
    "mv": lambda self, vec: (self @ vec[:, None])[:, 0],
    "dot": lambda self, tensor: (self[None] @ tensor[:, None])[0, 0],
    "mean": _mean,
    "var": _variance,
    "std": lambda self, dim=None, correction=None, keepdim=False: _variance(
        self, dim, correction, keepdim
    ).sqrt(),
    "linalg_vector_norm": _norm,
    "logsumexp": _logsumexp,
    "_softmax": lambda self, dim, half_to_float: _softmax(self, dim),
    "_log_softmax": lambda self, dim, half_to_float: _log_softmax(self, dim),
    "_softmax_backward_data": lambda grad_output, output, dim, input_dtype: (
        output * (grad_output - (grad_output * output).sum(dim, True))
    ),
    "_log_softmax_backward_data": lambda grad_output, output, dim, input_dtype: (
        grad_output - output.exp() * grad_output.sum(dim, True)
    ),
    "native_batch_norm": _batch_norm,
    "mse_loss": lambda self, target, reduction: _reduced((self - target).square(), reduction),
    "mse_loss_backward": lambda grad_output, self, target, reduction: (
        2 * (self - target) * _spread(grad_output, self, reduction)
    ),
    "huber_loss": _huber,
    "huber_loss_backward": _huber_back,
    "smooth_l1_loss": lambda self, target, reduction, beta: (
        _huber(self, target, reduction, beta) / beta
    ),
    "smooth_l1_loss_backward": lambda grad_output, self, target, reduction, beta: (
        _huber_back(grad_output, self, target, reduction, beta) / beta
    ),
}
