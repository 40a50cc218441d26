"""The operations that work element by element.

To give one a kernel, add a line: its name and its arguments' names are those of `torch.ops.aten`.
A truth is 0 or 1.
"""

from collections.abc import Callable

from .simd import (
    SimdVector,
    exp,
    expm1,
    log,
    log1p,
    maximum,
    minimum,
    normal_cdf,
    normal_pdf,
    sigmoid,
    sign,
    sqrt,
    tanh,
    where,
)


def _lerp(self: SimdVector, end: SimdVector, weight: SimdVector) -> SimdVector:
    gap = end - self
    mean = where(abs(weight) < 0.5, self + weight * gap, end - gap * (1 - weight))
    # A dead unit's Adam moments decay into denormal numbers, on which CPUs are very slow.
    return where(abs(mean) < 1e-35, 0, mean)


def _huber(self: SimdVector, target: SimdVector, delta: SimdVector) -> SimdVector:
    gap = abs(self - target)
    return where(gap < delta, 0.5 * gap * gap, delta * (gap - 0.5 * delta))


def _huber_backward(
    grad_output: SimdVector, self: SimdVector, target: SimdVector, delta: SimdVector
) -> SimdVector:
    gap = self - target
    return grad_output * where(gap < -delta, -delta, where(gap > delta, delta, gap))


def _softplus(self: SimdVector, beta: SimdVector, threshold: SimdVector) -> SimdVector:
    return where(self * beta > threshold, self, log1p(exp(self * beta)) / beta)


def _softplus_backward(
    grad_output: SimdVector, self: SimdVector, beta: SimdVector, threshold: SimdVector
) -> SimdVector:
    return grad_output * where(self * beta > threshold, 1, sigmoid(self * beta))


def _elu(
    self: SimdVector, alpha: SimdVector, scale: SimdVector, input_scale: SimdVector
) -> SimdVector:
    return scale * where(self > 0, self, alpha * expm1(self * input_scale))


def _elu_backward(
    grad_output: SimdVector,
    alpha: SimdVector,
    scale: SimdVector,
    input_scale: SimdVector,
    is_result: SimdVector,
    self_or_result: SimdVector,
) -> SimdVector:
    x = self_or_result
    below = where(is_result != 0, x + alpha * scale, alpha * scale * exp(x * input_scale))
    return grad_output * where(x <= 0, input_scale * below, scale)


def _silu_backward(grad_output: SimdVector, self: SimdVector) -> SimdVector:
    gate = sigmoid(self)
    return grad_output * gate * (1 + self * (1 - gate))


def _mish_backward(grad_output: SimdVector, self: SimdVector) -> SimdVector:
    gate = tanh(log1p(exp(self)))
    return grad_output * (gate + self * sigmoid(self) * (1 - gate * gate))


FORMULAS: dict[str, Callable[..., SimdVector]] = {
    "add": lambda self, other, alpha: self + alpha * other,
    "sub": lambda self, other, alpha: self - alpha * other,
    "rsub": lambda self, other, alpha: other - alpha * self,
    "mul": lambda self, other: self * other,
    "div": lambda self, other: self / other,
    "addcmul": lambda self, tensor1, tensor2, value: self + value * tensor1 * tensor2,
    "addcdiv": lambda self, tensor1, tensor2, value: self + value * tensor1 / tensor2,
    "lerp": _lerp,
    "neg": lambda self: -self,
    "abs": lambda self: abs(self),
    "sign": lambda self: sign(self),
    "reciprocal": lambda self: 1 / self,
    "sqrt": lambda self: sqrt(self),
    "rsqrt": lambda self: 1 / sqrt(self),
    "exp": lambda self: exp(self),
    "expm1": lambda self: expm1(self),
    "log": lambda self: log(self),
    "log1p": lambda self: log1p(self),
    "maximum": lambda self, other: maximum(self, other),
    "minimum": lambda self, other: minimum(self, other),
    "clamp": lambda self, min, max: minimum(maximum(self, min), max),
    # Truths
    "where": lambda condition, self, other: where(condition != 0, self, other),
    "masked_fill": lambda self, mask, value: where(mask != 0, value, self),
    "eq": lambda self, other: where(self == other, 1, 0),
    "ne": lambda self, other: where(self != other, 1, 0),
    "lt": lambda self, other: where(self < other, 1, 0),
    "le": lambda self, other: where(self <= other, 1, 0),
    "gt": lambda self, other: where(self > other, 1, 0),
    "ge": lambda self, other: where(self >= other, 1, 0),
    "logical_and": lambda self, other: where((self != 0) & (other != 0), 1, 0),
    "logical_or": lambda self, other: where((self != 0) | (other != 0), 1, 0),
    "logical_not": lambda self: where(self == 0, 1, 0),
    # Activations
    "relu": lambda self: where(self < 0, 0, self),
    "threshold_backward": lambda grad_output, self, threshold: where(
        self <= threshold, 0, grad_output
    ),
    "leaky_relu": lambda self, negative_slope: where(self > 0, self, self * negative_slope),
    "leaky_relu_backward": lambda grad_output, self, negative_slope, self_is_result: where(
        self > 0, grad_output, grad_output * negative_slope
    ),
    "tanh": lambda self: tanh(self),
    "tanh_backward": lambda grad_output, output: grad_output * (1 - output * output),
    "sigmoid": lambda self: sigmoid(self),
    "sigmoid_backward": lambda grad_output, output: grad_output * (1 - output) * output,
    "softplus": _softplus,
    "softplus_backward": _softplus_backward,
    "elu": _elu,
    "elu_backward": _elu_backward,
    "silu": lambda self: self * sigmoid(self),
    "silu_backward": _silu_backward,
    "mish": lambda self: self * tanh(log1p(exp(self))),
    "mish_backward": _mish_backward,
    "gelu": lambda self: self * normal_cdf(self),
    "gelu_backward": lambda grad_output, self: (
        grad_output * (normal_cdf(self) + self * normal_pdf(self))
    ),
    # Losses, before any mean or sum
    "huber_loss": _huber,
    "huber_loss_backward": _huber_backward,
}
