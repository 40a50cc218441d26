"""One row of bytes for each transition, and columns that view parts of it.

A large memory is bound by cache misses. With separate arrays, a sampled transition would cost a
miss and a walk of the page table in each of them.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

CACHE_LINE = 64


def aligned_zeros(count: int, dtype: Any) -> np.ndarray:
    """A vector that begins on a cache line. It takes no RAM until it is written to."""
    padded = np.zeros(count + CACHE_LINE, dtype)
    start = -padded.ctypes.data % CACHE_LINE // padded.itemsize
    return padded[start : start + count]


class Column:
    """In each of `rows`, from byte `start` on, one value of a given dtype and shape."""

    def __init__(self, rows: np.ndarray, start: int, dtype: Any, shape: tuple[int, ...]) -> None:
        self._arguments = rows, start, dtype, shape
        self.bytes = rows[:, start : start + np.dtype(dtype).itemsize * math.prod(shape)]
        self.values: np.ndarray = self.bytes.view(dtype).reshape(len(rows), *shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, self._arguments  # A copied view would no longer see its rows.


def pieces(count: int, row_bytes: int = 64) -> Iterator[np.ndarray]:
    """The numbers below `count`, a few megabytes of rows at a time, so temporaries stay small."""
    step = max(1, 2**22 // row_bytes)
    for start in range(0, count, step):
        yield np.arange(start, min(start + step, count))
