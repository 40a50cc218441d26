"""Helpers for code that takes NumPy arrays in training, and tensors when a policy is exported."""

import copy
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from numba.extending import overload
from torch import Tensor

from ...common.compiled import kernel, light_kernel

Array = Any
"""A NumPy array or a tensor."""
A = TypeVar("A", np.ndarray, Tensor)
_FLOAT32 = np.dtype(np.float32)


def namespace(x: Array) -> Any:
    return np if type(x) is np.ndarray or not isinstance(x, Tensor) else torch


def astype(x: Array, dtype: str) -> Array:
    return np.ascontiguousarray(x, dtype) if namespace(x) is np else x.to(getattr(torch, dtype))


def rows(x: Array, columns: int, dtype: str = "float32") -> Array:
    """A batch with each of its elements flattened."""
    if x.dtype is _FLOAT32 and dtype == "float32" and x.shape[1:] == (columns,):  # As is usual.
        return x
    return astype(x.reshape(x.shape[0], columns), dtype)


def exact_rows(x: Array, columns: int) -> Array:
    """`rows`, as float64 where float32 could round away what varies around a large offset."""
    fits = x.dtype is _FLOAT32 or x.dtype.itemsize < 4 or x.dtype == namespace(x).float32
    return rows(x, columns, "float32" if fits else "float64")


def column_kernel(formula: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    """Apply `formula(x, table)` to a matrix `x`, where `table` has parameters for each column.

    Tensors go through it whole. For NumPy it is compiled, and gets each number with its column.
    """
    compiled = kernel(formula)

    def fill(out: np.ndarray, x: np.ndarray, table: np.ndarray) -> None:
        if x.shape[1] != table.shape[1]:
            raise ValueError("these values do not have their space's shape")
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                out[i, j] = compiled(x[i, j], table[:, j])

    fill.__qualname__ = f"{formula.__name__}_by_column"  # Its name in the cache.
    fill = light_kernel(fill)

    def apply(x: Array, table: Array, dtype: str = "float32") -> Array:
        if namespace(x) is torch:
            return astype(formula(x, table), dtype)
        fill(out := np.empty(x.shape, dtype), x, table)
        return out

    return apply


def clip(x: Array, low: Array, high: Array) -> Array:
    """For a `column_kernel`. NaN stays NaN."""
    return x.clip(low, high)


overload(clip)(
    lambda x, low, high: lambda x, low, high: low if x < low else high if x > high else x
)


class HoldsArrays:
    """An object whose methods take tensors once its own arrays are tensors."""

    def with_tensors(self) -> Any:
        twin = copy.copy(self)
        vars(twin).update({name: _with_tensors(x) for name, x in vars(self).items()})
        return twin


def _with_tensors(x: Any) -> Any:
    if isinstance(x, list):
        return [*map(_with_tensors, x)]
    if isinstance(x, HoldsArrays):
        return x.with_tensors()
    return torch.tensor(x) if isinstance(x, np.ndarray) else x
