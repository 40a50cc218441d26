"""Frames that several transitions can point to."""

import bisect
from collections.abc import Iterator

import numpy as np

from ...common.checks import check_fits
from ...common.compiled import copy_row, kernel, prefetch


class Pool:
    """Reference-counted byte strings of one length.

    It grows by adding a block, so it never needs room for a copy of itself. Free places are reused
    in circular order: under FIFO that keeps new frames together, and checkpoints incremental.
    """

    def __init__(self, expected: int, frame_bytes: int) -> None:
        self.frame_bytes = frame_bytes
        self.blocks = [np.zeros((expected, frame_bytes), np.uint8)]
        self.starts = [0]
        self.references = np.zeros(expected, np.int32)
        self.live = 0
        self.used = 0
        """Places from here on have never held a frame."""
        self.cursor = 0

    @property
    def nbytes(self) -> int:
        return len(self.references) * self.frame_bytes + self.references.nbytes

    def put(self, frame: bytes) -> int:
        """Hold a new frame, with one reference, and return its index."""
        # Some places are always kept free, so that the search for one stays short.
        if self.live >= len(self.references) - len(self.references) // 512:
            self.grow()
        index = _next_free(self.references, self.cursor)
        self._frame(index).data[:] = frame
        self.references[index] = 1
        self.live += 1
        self.cursor = index + 1
        self.used = max(self.used, self.cursor)
        return index

    def share(self, index: int, frame: bytes) -> bool:
        """Take another reference to frame `index`, if it equals `frame` bit for bit."""
        equal = self._frame(index).tobytes() == frame
        if equal:
            self.references[index] += 1
        return equal

    def release(self, indices: np.ndarray) -> None:
        self.live -= _release(self.references, indices)

    def take(self, indices: np.ndarray) -> np.ndarray:
        frames = np.empty((len(indices), self.frame_bytes), np.uint8)
        for start, block in zip(self.starts, self.blocks, strict=True):
            _take_from_block(frames, indices, block, start)
        return frames

    def grow(self) -> None:
        """Add half of what was added so far: few blocks, and little waste when few are needed."""
        size, expected = len(self.references), len(self.blocks[0])
        extra = max(expected // 128, (size - expected) // 2, 4)
        check_fits("this memory's frames", (size + extra) * self.frame_bytes)
        self.blocks.append(np.zeros((extra, self.frame_bytes), np.uint8))
        self.starts.append(size)
        self.references = np.concatenate([self.references, np.zeros(extra, np.int32)])

    def used_blocks(self) -> Iterator[np.ndarray]:
        for start, block in zip(self.starts, self.blocks, strict=True):
            if start < self.used:
                yield block[: self.used - start]

    def _frame(self, index: int) -> np.ndarray:
        block = bisect.bisect(self.starts, index) - 1
        frame: np.ndarray = self.blocks[block][index - self.starts[block]]
        return frame


@kernel
def _next_free(references: np.ndarray, index: int) -> int:
    while index == len(references) or references[index] > 0:
        index = index + 1 if index < len(references) else 0
    return index


@kernel
def _release(references: np.ndarray, indices: np.ndarray) -> int:
    freed = 0
    for index in indices:
        references[index] -= 1
        freed += references[index] == 0
    return freed


@kernel
def _take_from_block(
    frames: np.ndarray, indices: np.ndarray, block: np.ndarray, start: int
) -> None:
    for index in indices:
        if 0 <= index - start < len(block):
            prefetch(block, index - start, 0)
            prefetch(block, index - start, block.shape[1] - 1)
    for i in range(len(indices)):
        if 0 <= indices[i] - start < len(block):
            copy_row(frames, i, block, indices[i] - start)
