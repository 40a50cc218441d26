"""A ReLU perceptron's forward and backward passes, on one flat vector of weights.

The vector holds each layer's (outputs, inputs) matrix and then its biases, as torch orders them.
Activations are (features, batch), so every inner loop runs along the batch and vectorizes.
"""

import numpy as np

from ...common.compiled import vector_kernel
from .product import multiply, product

Index = int | np.int64
"""Callers write np.int64(0), because Numba would compile a separate copy for a literal 0."""


@vector_kernel
def forward(weights: np.ndarray, sizes: np.ndarray, inputs: np.ndarray) -> list[np.ndarray]:
    """Each layer's activations, from `inputs` to the outputs."""
    activations, start = [inputs], np.int64(0)
    for layer in range(1, len(sizes)):
        matrix, bias = _layer(weights, start, sizes[layer], sizes[layer - 1])
        start += matrix.size + bias.size
        x = product(matrix, activations[-1])
        floor = np.float32(0 if layer < len(sizes) - 1 else -np.inf)
        for unit in range(len(x)):
            offset = bias[unit]
            for i in range(x.shape[1]):
                value = x[unit, i] + offset
                x[unit, i] = floor if value < floor else value  # Not max(), which would hide NaN.
        activations.append(x)
    return activations


@vector_kernel
def weight_gradient(
    weights: np.ndarray, activations: list[np.ndarray], slope: np.ndarray
) -> np.ndarray:
    """The loss's gradient by the weights, given `slope`, its gradient by the outputs."""
    gradient, end = np.empty(len(weights), np.float32), len(weights)
    for layer in range(len(activations) - 2, -1, -1):
        x = activations[layer]
        end -= len(slope) * (len(x) + 1)
        by_matrix, by_bias = _layer(gradient, end, len(slope), len(x))
        multiply(slope, x.T, by_matrix)
        for unit in range(len(slope)):
            total = np.float32(0)
            for i in range(slope.shape[1]):
                total += slope[unit, i]
            by_bias[unit] = total
        if layer > 0:
            slope = _through_relu(weights, end, slope, x)
    return gradient


@vector_kernel
def input_gradient(
    weights: np.ndarray, activations: list[np.ndarray], slope: np.ndarray
) -> np.ndarray:
    """The loss's gradient by the inputs."""
    end = len(weights)
    for layer in range(len(activations) - 2, 0, -1):
        end -= len(slope) * (len(activations[layer]) + 1)
        slope = _through_relu(weights, end, slope, activations[layer])
    first, _ = _layer(weights, np.int64(0), len(slope), len(activations[0]))
    return product(first.T, slope)


@vector_kernel
def columns(rows: np.ndarray, spare: Index) -> np.ndarray:
    """(batch, features) as (features + spare, batch). The spare rows are for a critic's actions."""
    out = np.empty((rows.shape[1] + spare, len(rows)), np.float32)
    for feature in range(rows.shape[1]):
        for i in range(len(rows)):
            out[feature, i] = rows[i, feature]
    return out


@vector_kernel
def predict(weights: np.ndarray, sizes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The (batch, outputs) of a few (batch, features), for acting."""
    start = np.int64(0)
    for layer in range(1, len(sizes)):
        matrix, bias = _layer(weights, start, sizes[layer], sizes[layer - 1])
        start += matrix.size + bias.size
        out = np.empty((len(rows), len(matrix)), np.float32)
        for i in range(len(rows)):
            for unit in range(len(matrix)):
                value = bias[unit]
                for k in range(rows.shape[1]):
                    value += matrix[unit, k] * rows[i, k]
                out[i, unit] = 0 if value < 0 and layer < len(sizes) - 1 else value
        rows = out
    return rows


@vector_kernel
def _layer(
    flat: np.ndarray, start: Index, outputs: int, inputs: int
) -> tuple[np.ndarray, np.ndarray]:
    end = start + outputs * inputs
    return flat[start:end].reshape(outputs, inputs), flat[end : end + outputs]


@vector_kernel
def _through_relu(weights: np.ndarray, start: int, slope: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Carry `slope` back through the layer at `start`, and the ReLU that made its input `x`."""
    back = product(_layer(weights, start, len(slope), len(x))[0].T, slope)
    for unit in range(len(x)):
        for i in range(x.shape[1]):
            back[unit, i] = back[unit, i] if x[unit, i] > 0 else np.float32(0)
    return back
