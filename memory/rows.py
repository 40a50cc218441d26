"""Copying scattered rows out of large arrays."""

from collections.abc import Iterator

import numpy as np

from .compiled import copy_row, kernel, prefetch

_AHEAD = 16
"""How many rows ahead of the copy to prefetch."""


def pieces(count: int, row_bytes: int = 64) -> Iterator[np.ndarray]:
    """The numbers below `count`, a few megabytes of rows at a time, so temporaries stay small."""
    step = max(1, 2**22 // row_bytes)
    for start in range(0, count, step):
        yield np.arange(start, min(start + step, count))


def as_bytes(array: np.ndarray, row_bytes: int) -> np.ndarray:
    """A contiguous array seen as a byte matrix, so that one kernel serves every dtype."""
    return np.ndarray((array.nbytes // row_bytes, row_bytes), np.uint8, array)


@kernel
def take(source: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`source[rows]` for a byte matrix. The caller has checked `rows`."""
    taken = np.empty((len(rows), source.shape[1]), np.uint8)
    for row in rows:
        prefetch(source, row)
    for i in range(len(rows)):
        copy_row(taken, i, source, rows[i])
    return taken


@kernel
def take_pairs(
    source: np.ndarray, first: np.ndarray, last: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`source[2 * first]` and `source[2 * last + 1]`, which are usually neighbours in RAM."""
    count, width = len(first), source.shape[1]
    left, right = np.empty((count, width), np.uint8), np.empty((count, width), np.uint8)
    for i in range(-_AHEAD, count):
        if i + _AHEAD < count:
            prefetch(source, 2 * first[i + _AHEAD])
            prefetch(source, 2 * last[i + _AHEAD] + 1)
            prefetch(source, 2 * last[i + _AHEAD] + 2)  # Where the row ends.
        if i >= 0:
            copy_row(left, i, source, 2 * first[i])
            copy_row(right, i, source, 2 * last[i] + 1)
    return left, right
