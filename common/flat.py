"""`gymnasium.spaces.flatten` and its inverse, for a whole batch at once."""

import math
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Discrete, MultiDiscrete, flatdim

from .nested import list_parts, map_parts, part_at
from .spaces import integer_range


def flatten_batch(space: Space[Any], batch: Any) -> np.ndarray:
    """(n, flatdim(space)): the parts side by side, with each discrete number one-hot."""
    columns = []
    for route, part in list_parts(space):
        values = np.asarray(part_at(batch, route))
        values = values.reshape(len(values), math.prod(part.shape))
        if isinstance(part, Discrete | MultiDiscrete):
            for i, choices in enumerate(_choices(part)):
                columns.append((values[:, i, None] == choices).astype(part.dtype))
        else:
            columns.append(values)
    return np.concatenate(columns, axis=1)


def unflatten_batch(space: Space[Any], rows: np.ndarray) -> Any:
    """The observations that `rows` stand for. Only discrete parts are given their own dtype.

    The others keep that of `rows`, so that whoever casts them can refuse a value that won't fit.
    """
    if rows.ndim != 2 or rows.shape[1] != flatdim(space):
        raise ValueError(f"rows of shape {rows.shape} are not flattened from {space}")
    taken = 0

    def take(width: int) -> np.ndarray:
        nonlocal taken
        taken += width
        return rows[:, taken - width : taken]

    def restore(part: Any) -> np.ndarray:
        if not isinstance(part, Discrete | MultiDiscrete):
            return take(flatdim(part)).reshape(len(rows), *part.shape)
        values = [choices[_hot(take(len(choices)))] for choices in _choices(part)]
        return np.stack(values, axis=1).astype(part.dtype).reshape(len(rows), *part.shape or ())

    return map_parts(restore, space)


def _choices(space: Any) -> list[np.ndarray]:
    low, high = integer_range(space)
    return [np.arange(a, b + 1) for a, b in zip(low.flat, high.flat, strict=True)]


def _hot(columns: np.ndarray) -> np.ndarray:
    hot: np.ndarray = columns.argmax(axis=1)
    if (columns != (hot[:, None] == np.arange(columns.shape[1]))).any():
        raise ValueError("a flattened observation is not one-hot where its space is discrete")
    return hot
