"""Helpers for code that takes NumPy arrays in training, and tensors when a policy is exported."""

import copy
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from ...common.compiled import kernel

Array = Any
"""A NumPy array or a tensor."""
A = TypeVar("A", np.ndarray, Tensor)


def namespace(x: Array) -> Any:
    return torch if isinstance(x, Tensor) else np


def astype(x: Array, dtype: str) -> Array:
    return x.to(getattr(torch, dtype)) if isinstance(x, Tensor) else np.ascontiguousarray(x, dtype)


def rows(x: Array, columns: int, dtype: str = "float32") -> Array:
    """A batch with each of its elements flattened."""
    return astype(x.reshape(x.shape[0], columns), dtype)


def exact_rows(x: Array, columns: int) -> Array:
    """`rows`, as float64 where float32 could round away what varies around a large offset."""
    fits = x.dtype.itemsize < 4 or x.dtype == namespace(x).float32
    return rows(x, columns, "float32" if fits else "float64")


def array_kernel(formula: Callable[..., Array]) -> Callable[..., Array]:
    """`formula` as it is for tensors, and compiled for NumPy arrays."""
    compiled = kernel(formula)
    return lambda x, *more: formula(x, *more) if isinstance(x, Tensor) else compiled(x, *more)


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
