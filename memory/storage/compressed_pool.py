"""A pool whose frames are each packed by Zstandard."""

import threading
from functools import partial

import numpy as np
import zstandard

from ...common.checks import check_fits, whole
from ...common.chunks import Changing, fill
from ...common.state import Deferred, State
from .pool import OUTSIDE, Pool

_PAGE = 16
"""Frames in one string of bytes. A string for each would cost Python's 50 bytes a frame."""
_BLOCK_BYTES = 2**25
"""The most in one saved array. Only one is put together at a time, and unchanged ones are kept."""


class CompressedPool(Pool):
    """Packed frames lie end to end in pages. A page is made anew when one of its frames changes.

    A frame that would not get smaller lies there as it is, and is known by its length.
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
        if page == len(self.pages):
            self.pages.append(b"")
        old, growth = memoryview(self.pages[page]), len(packed) - (end - start)
        self.pages[page] = b"".join([old[:start], packed, old[end:]])
        self.ends[page, index % _PAGE :] += growth
        self.held += growth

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
