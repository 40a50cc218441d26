"""The last step of a Q-network, which keeps huge values from drowning small ones.

Squashing rewards or targets would make a rare loss look smaller than it is. These two measures
leave the mean return as the value that is learned:

- An output y stands for the value knee * sinh(y / knee). That is y itself near 0, and grows
  exponentially beyond the knee, so that a penalty of millions is within reach.
- One more output learns the usual size of the input's error, and the gradient is divided by it, as
  in weighted least squares. The weight depends on the input alone, and not on the target.
"""

from typing import Any

import torch
from torch import Tensor

STEEPEST = 400.0
"""Beyond this value an actor's gradient stops growing with the sinh, so no penalty drowns it."""
LEAST_SIZE = 0.05
"""Errors below this, in normalized rewards, gain no more weight."""
MAX_RATIO = 1000.0
"""The most that one error counts, in usual sizes. One outlier would otherwise stall Adam."""
SIZE_WEIGHT = 0.1
"""The weight of the loss on the errors' size, beside that on the value."""


class HeavyTails(torch.autograd.Function):
    """From outputs to values. The weighting is in the backward pass, so it serves every loss."""

    @staticmethod
    def forward(ctx: Any, y: Tensor, log_size: Tensor, knee: float, is_fitted: bool) -> Tensor:
        rising = (y / knee).clamp(-30, 30).exp()
        falling = rising.reciprocal()
        ctx.log_size = log_size
        ctx.slope = None if is_fitted else ((rising + falling) / 2).clamp(max=STEEPEST / knee)
        return (rising - falling) * (knee / 2)

    @staticmethod
    def backward(ctx: Any, grad: Any) -> Any:
        if ctx.slope is not None:  # An actor is climbing the value.
            return grad * ctx.slope, None, None, None
        count, learned = len(grad), ctx.log_size.clamp(-20, 20).exp()
        size = learned + LEAST_SIZE
        ratios = grad * (count / size)  # A mean squared error's gradient is error / count.
        ratio = ratios.abs().sum(dim=1, keepdim=True)
        # The square makes the size grow until even errors as rare as 1 in 10,000 count in full.
        excess = (ratio + ratio.square() / 100).clamp(max=10 * MAX_RATIO) - ratio.sign()
        by_size = excess * learned / size * (-SIZE_WEIGHT / count)
        return ratios.clamp(-MAX_RATIO, MAX_RATIO) / count, by_size, None, None
