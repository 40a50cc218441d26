"""The TD loss and the optimizer, as `Agent.loss` and `Learner` define them."""

import numpy as np

from ...common.compiled import vector_kernel
from ..learner import BETA1, BETA2, EPSILON

ONLINE, TARGET, MEAN, SQUARE = range(4)
"""The rows of `Learner.data`."""


@vector_kernel
def td_loss(errors: np.ndarray, weight: np.ndarray, huber: bool) -> tuple[float, np.ndarray]:
    """The weighted mean loss, and its gradient by each error as a (1, batch) matrix."""
    count, loss = len(errors), 0.0
    slope = np.empty((1, count), np.float32)
    for i in range(count):
        error = errors[i]
        clipped = error / abs(error) if huber and abs(error) > 1 else error
        loss += weight[i] * clipped * (error - clipped / 2)
        slope[0, i] = weight[i] * clipped / count
    return loss / count, slope


@vector_kernel
def descend(
    data: np.ndarray, gradient: np.ndarray, steps: int, rate: float, max_norm: float, tau: float
) -> None:
    """Adam's step number `steps`, and the target's move by `tau`, in one pass over the weights."""
    shrink = np.float32(1)
    if max_norm < np.inf:
        total = np.float32(0)
        for i in range(len(gradient)):
            total += gradient[i] * gradient[i]
        shrink = np.float32(min(1.0, max_norm / (np.sqrt(total) + 1e-6)))
    stride = np.float32(rate / (1 - BETA1 ** float(steps)))
    unbias = np.float32(1 / (1 - BETA2 ** float(steps)))
    online, target, means, squares = data[ONLINE], data[TARGET], data[MEAN], data[SQUARE]
    zero, tiny, share = np.float32(0), np.float32(1e-30), np.float32(tau)
    for i in range(len(gradient)):
        slope = gradient[i] * shrink
        mean = means[i] + np.float32(1 - BETA1) * (slope - means[i])
        square = squares[i] + np.float32(1 - BETA2) * (slope * slope - squares[i])
        # A dead unit's moments decay into denormal numbers, on which CPUs are very slow.
        means[i] = zero if abs(mean) < tiny else mean
        squares[i] = zero if square < tiny else square
        weight = online[i] - stride * mean / (np.sqrt(square * unbias) + np.float32(EPSILON))
        online[i] = weight
        target[i] += share * (weight - target[i])
