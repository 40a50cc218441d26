"""Pools of reference-counted frames, plain or compressed, for `SharedStorage`."""

import bisect
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial

import numpy as np
import zstandard

from ..common.checks import check_fits, whole
from ..common.chunks import Changing, fill
from ..common.compiled import copy_row, light_kernel, prefetch
from ..common.state import Deferred, State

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

    def recount(self, pointers: np.ndarray) -> None:
        """Count the references afresh, from all the pointers into this pool."""
        if pointers.size and pointers.max() >= self.used:
            raise ValueError(OUTSIDE)
        self.references.fill(0)
        self.live = _refer(self.references, pointers)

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
    """Uncompressed frames. The pool grows by adding a block, so it never has to copy itself."""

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
        start, block = len(self.references), np.zeros((count, self.frame_bytes), np.uint8)
        kept = bisect.bisect_left(self.starts, start)  # All, unless an interrupt left a spare one.
        self.blocks[kept:], self.starts[kept:] = [block], [start]

    def _used_blocks(self) -> Iterator[np.ndarray]:
        for start, block in zip(self.starts, self.blocks, strict=True):
            if start < self.used:
                yield block[: self.used - start]


@light_kernel
def _next_free(references: np.ndarray, index: int) -> int:
    while index == len(references) or references[index] > 0:
        index = index + 1 if index < len(references) else 0
    return index


@light_kernel
def _release(references: np.ndarray, indices: np.ndarray) -> int:
    freed = 0
    for index in indices.flat:
        references[index] -= 1
        freed += references[index] == 0
    return freed


@light_kernel
def _refer(references: np.ndarray, indices: np.ndarray) -> int:
    new = 0
    for index in indices.flat:
        new += references[index] == 0
        references[index] += 1
    return new


@light_kernel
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


_PAGE = 16
"""Frames in one string of bytes. A string for each would cost Python's 50 bytes a frame."""
_BLOCK_BYTES = 2**25
"""The most in one saved array. Only one is put together at a time, and unchanged ones are kept."""


class CompressedPool(Pool):
    """Zstandard frames, end to end in pages. A page is rebuilt when one of its frames changes.

    A frame that would not get smaller is held raw, and is recognized by its length.
    """

    def __init__(self, expected: int, frame_bytes: int) -> None:
        super().__init__(expected, frame_bytes)
        self.pages: list[bytes] = []
        self.ends = np.zeros((-(-expected // _PAGE), _PAGE), np.int32)
        """Where in its page each frame ends."""
        self.held = 0
        """The length of all pages together."""

    @staticmethod
    def least_bytes(frame_bytes: int) -> int:
        return 12

    @property
    def nbytes(self) -> int:
        return self.held + len(self.references) * self.least_bytes(self.frame_bytes)

    def take(self, indices: np.ndarray) -> np.ndarray:
        different, where = np.unique(indices, return_inverse=True)
        return _as_rows([*map(self._read, different.tolist())], self.frame_bytes)[where]

    def state(self) -> State:
        step = min(256, max(1, _BLOCK_BYTES // (_PAGE * self.frame_bytes)))
        starts = range(0, len(self.pages), step)
        return {
            "blocks": [Deferred(partial(self._join, start, start + step)) for start in starts],
            "pages_per_block": step,
            "ends": self.ends[: len(self.pages)],
            "used": self.used,
            "cursor": self.cursor,
        }

    def restore(self, state: State) -> None:
        count, step = state["ends"].shape[0], whole("pages_per_block", state["pages_per_block"])
        check_fits("this memory's frames", sum(block.shape[0] for block in state["blocks"]))
        self._make_room(whole("used", state["used"], 0, count * _PAGE), state["cursor"])
        fill(ends := self.ends[: -(-self.used // _PAGE)], state["ends"])
        sizes = np.diff(ends.astype(np.int64), prepend=0).reshape(-1)
        if not ((sizes[: self.used] > 0).all() and (sizes[self.used :] == 0).all()):
            raise ValueError("a frame has an impossible length")
        for start, block in zip(range(0, count, step), state["blocks"], strict=True):
            lengths = ends[start : start + step, -1]
            fill(data := np.empty(lengths.sum(), np.uint8), block)
            self.pages += [page.tobytes() for page in np.split(data, lengths.cumsum()[:-1])]
            self.held += len(data)

    @staticmethod
    def take_saved(state: State, indices: np.ndarray, frame_bytes: int) -> np.ndarray:
        different, where = np.unique(indices, return_inverse=True)
        if len(different) and different[-1] >= state["used"]:
            raise ValueError(OUTSIDE)
        step, frames = whole("pages_per_block", state["pages_per_block"]), []
        blocks, places = np.divmod(different, step * _PAGE)
        for block in np.unique(blocks).tolist():
            ends = state["ends"].span(block * step, (block + 1) * step).astype(np.int64)
            bounds = np.append(0, np.diff(ends, prepend=0).cumsum())
            frames += [
                _unpack(state["blocks"][block].span(*bounds[i : i + 2]).tobytes(), frame_bytes)
                for i in places[blocks == block]
            ]
        return _as_rows(frames, frame_bytes)[where]

    def _read(self, index: int) -> bytes:
        page, start, end = self._locate(index)
        return _unpack(self.pages[page][start:end], self.frame_bytes)

    def _write(self, index: int, frame: bytes) -> None:
        packed = min(frame, _codec.compress(frame), key=len)
        page, start, end = self._locate(index)
        old = memoryview(self.pages[page] if page < len(self.pages) else b"")
        new, ends = b"".join([old[:start], packed, old[end:]]), self.ends[page].copy()
        ends[index % _PAGE :] += len(new) - len(old)
        held, used = self.held + len(new) - len(old), max(self.used, index + 1)
        # In one statement, which no interrupt can split.
        self.pages[page : page + 1], self.ends[page], self.held, self.used = [new], ends, held, used

    def _add_places(self, count: int) -> None:
        pages = -(-(len(self.references) + count) // _PAGE)
        self.ends = np.pad(self.ends, [(0, pages - len(self.ends)), (0, 0)])

    def _locate(self, index: int) -> tuple[int, int, int]:
        page, place = divmod(index, _PAGE)
        return page, self.ends.item(index - 1) if place else 0, self.ends.item(index)

    def _join(self, start: int, stop: int) -> np.ndarray:
        return np.frombuffer(b"".join(self.pages[start:stop]), np.uint8).view(Changing)


class _Codec(threading.local):
    """Zstandard's contexts are slow to make, and two threads must not share one."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor().compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codec = _Codec()


def _unpack(packed: bytes, frame_bytes: int) -> bytes:
    if len(packed) == frame_bytes:
        return packed
    try:
        if zstandard.frame_content_size(packed) != frame_bytes:
            raise ValueError("a packed frame is not of the size of its space")
        return _codec.decompress(packed)
    except zstandard.ZstdError as error:
        raise ValueError(f"a frame cannot be unpacked: {error}") from error


def _as_rows(frames: list[bytes], frame_bytes: int) -> np.ndarray:
    return np.frombuffer(b"".join(frames), np.uint8).reshape(-1, frame_bytes)
