"""Frames that several transitions can point to."""

import bisect
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from ...common.checks import check_fits, whole
from ...common.chunks import fill
from ...common.compiled import copy_row, kernel, prefetch
from ...common.state import State

OUTSIDE = "a transition points outside the pool of frames"


class Pool(ABC):
    """Reference-counted byte strings of one length. A subclass decides how they are held.

    Free places are reused in circular order: under FIFO that keeps new frames together, and
    checkpoints incremental.
    """

    def __init__(self, expected: int, frame_bytes: int) -> None:
        self.expected, self.frame_bytes = expected, frame_bytes
        self.references = np.zeros(expected, np.int32)
        self.live = 0
        self.used = 0
        """Places from here on have never held a frame."""
        self.cursor = 0

    def put(self, frame: bytes) -> int:
        """Hold a new frame, with one reference, and return its index."""
        # Some places are always kept free, so that the search for one stays short.
        if self.live >= len(self.references) - len(self.references) // 512:
            self._grow()
        index = _next_free(self.references, self.cursor)
        self._write(index, frame)
        self.references[index] = 1
        self.live += 1
        self.cursor = index + 1
        self.used = max(self.used, self.cursor)
        return index

    def share(self, index: int, frame: bytes) -> bool:
        """Take another reference to frame `index`, if it equals `frame` bit for bit."""
        equal = self._read(index) == frame
        if equal:
            self.references[index] += 1
        return equal

    def release(self, indices: np.ndarray) -> None:
        self.live -= _release(self.references, indices)

    def count_references(self, indices: np.ndarray) -> None:
        """After `restore`: these frames are pointed to."""
        if indices.max() >= self.used:
            raise ValueError(OUTSIDE)
        self.live += _refer(self.references, indices)

    @staticmethod
    @abstractmethod
    def least_bytes(frame_bytes: int) -> int:
        """The least RAM that a frame can take."""

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @abstractmethod
    def take(self, indices: np.ndarray) -> np.ndarray:
        """(n, frame_bytes): copies of these frames."""

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def restore(self, state: State) -> None:
        """Fill an empty pool with frames, to which nothing refers yet."""

    @staticmethod
    @abstractmethod
    def take_saved(state: State, indices: np.ndarray, frame_bytes: int) -> np.ndarray:
        """As `take`, but straight from a saved state's files."""

    @abstractmethod
    def _read(self, index: int) -> bytes: ...

    @abstractmethod
    def _write(self, index: int, frame: bytes) -> None: ...

    @abstractmethod
    def _add_places(self, count: int) -> None: ...

    def _grow(self) -> None:
        """Add half of what was added so far: few steps, and little waste when few are needed."""
        extra = max(self.expected // 128, (len(self.references) - self.expected) // 2, 4)
        self._add_places(extra)
        self.references = np.concatenate([self.references, np.zeros(extra, np.int32)])

    def _make_room(self, used: int, cursor: int) -> None:
        self.used, self.cursor = used, whole("cursor", cursor, 0, used)
        while len(self.references) < used:
            self._grow()


class PlainPool(Pool):
    """Frames as they are. It grows by adding a block, so it never has to copy itself."""

    def __init__(self, expected: int, frame_bytes: int) -> None:
        super().__init__(expected, frame_bytes)
        self.blocks = [np.zeros((expected, frame_bytes), np.uint8)]
        self.starts = [0]

    @staticmethod
    def least_bytes(frame_bytes: int) -> int:
        return frame_bytes + 4

    @property
    def nbytes(self) -> int:
        return len(self.references) * self.least_bytes(self.frame_bytes)

    def take(self, indices: np.ndarray) -> np.ndarray:
        frames = np.empty((len(indices), self.frame_bytes), np.uint8)
        for start, block in zip(self.starts, self.blocks, strict=True):
            _take_from_block(frames, indices, block, start)
        return frames

    def state(self) -> State:
        return {"blocks": list(self._used_blocks()), "cursor": self.cursor}

    def restore(self, state: State) -> None:
        used = sum(block.shape[0] for block in state["blocks"])
        check_fits("this memory's frames", used * self.frame_bytes)
        self._make_room(used, state["cursor"])
        for block, saved in zip(self._used_blocks(), state["blocks"], strict=True):
            fill(block, saved)

    @staticmethod
    def take_saved(state: State, indices: np.ndarray, frame_bytes: int) -> np.ndarray:
        frames, found = np.empty((len(indices), frame_bytes), np.uint8), 0
        for block in state["blocks"]:
            inside = (indices >= 0) & (indices < block.shape[0])
            frames[inside] = block.take(indices[inside])
            found += inside.sum()
            indices = indices - block.shape[0]
        if found < len(indices):
            raise ValueError(OUTSIDE)
        return frames

    def _read(self, index: int) -> bytes:
        block = bisect.bisect(self.starts, index) - 1
        frame: bytes = self.blocks[block][index - self.starts[block]].tobytes()
        return frame

    def _write(self, index: int, frame: bytes) -> None:
        block = bisect.bisect(self.starts, index) - 1
        self.blocks[block][index - self.starts[block]].data[:] = frame

    def _add_places(self, count: int) -> None:
        self.blocks.append(np.zeros((count, self.frame_bytes), np.uint8))
        self.starts.append(len(self.references))

    def _used_blocks(self) -> Iterator[np.ndarray]:
        for start, block in zip(self.starts, self.blocks, strict=True):
            if start < self.used:
                yield block[: self.used - start]


@kernel
def _next_free(references: np.ndarray, index: int) -> int:
    while index == len(references) or references[index] > 0:
        index = index + 1 if index < len(references) else 0
    return index


@kernel
def _release(references: np.ndarray, indices: np.ndarray) -> int:
    freed = 0
    for index in indices.flat:
        references[index] -= 1
        freed += references[index] == 0
    return freed


@kernel
def _refer(references: np.ndarray, indices: np.ndarray) -> int:
    new = 0
    for index in indices.flat:
        new += references[index] == 0
        references[index] += 1
    return new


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
