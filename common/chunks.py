"""Arrays on disk, as checksummed chunks that successive saves share."""

import contextlib
import math
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from .checks import check_fits, whole
from .disk import read_file, regular_file, write_file
from .errors import DamagedError
from .spaces import number_type

CHUNK_NAME = re.compile(r"\w[\w.]*-\d+-([0-9a-f]{16})\.bin", re.ASCII)
_MAX_ROWS = 2**14
"""So that a little new data in a million rows rewrites about 2% of them."""
_MAX_BYTES = 2**24


class Changing(np.ndarray):
    """`array.view(Changing)` marks a column that changes all over, which gets few, large chunks."""


def write_array(
    folder: Path, name: str, array: np.ndarray, previous: Path | None, spare: Path | None
) -> dict[str, Any]:
    """Write the chunks of `array` that are not on disk already, and describe them."""
    rows = np.atleast_1d(array)
    step = max(1, _MAX_BYTES // max(1, rows[:1].nbytes))
    if not isinstance(array, Changing):
        step = min(step, _MAX_ROWS)
    stem = re.sub(r"[^\w.]|^\.", "_", name, flags=re.ASCII)[:100]
    files: list[str] = []
    for start in range(0, len(rows), step):
        chunk = np.ascontiguousarray(rows[start : start + step], array.dtype.name)  # Native order.
        data = chunk.reshape(-1).view(np.uint8).data
        digest = xxhash.xxh3_64_hexdigest(data)
        path = folder / f"{stem}-{len(files):04d}-{digest}.bin"
        if previous is not None:
            with contextlib.suppress(OSError):  # Not there, or no hard links on this disk.
                if spare is None or not _is_shared(path.name, previous, spare):
                    os.link(previous / path.name, path)
        try:
            _read_chunk(path, len(data))  # Reading it back keeps damage out of the new save.
        except DamagedError:
            write_file(path, data)
        files.append(path.name)
    return {"dtype": array.dtype.name, "shape": array.shape, "chunk_rows": step, "files": files}


class SavedArray:
    """An array that is still on disk. Its description is checked now, its bytes when read."""

    def __init__(self, folder: Path, entry: dict[str, Any]) -> None:
        self.dtype = number_type(entry["dtype"])
        self.shape = tuple(whole("an array's side", side, 0) for side in entry["shape"])
        self._rows, *self._row_shape = self.shape or (1,)
        self._step = whole("chunk_rows", entry["chunk_rows"])
        if not all(CHUNK_NAME.fullmatch(name) for name in entry["files"]):
            raise ValueError("a chunk has a name that no chunk may have")
        self._paths = [folder / name for name in entry["files"]]
        if len(self._paths) != -(-self._rows // self._step):
            raise ValueError("an array's chunks do not add up to its shape")
        for _, path, shape in self._layout():
            regular_file(path, math.prod(shape) * self.dtype.itemsize)

    def chunks(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each chunk's first row and contents."""
        for start, path, shape in self._layout():
            data = _read_chunk(path, math.prod(shape) * self.dtype.itemsize)
            yield start, np.frombuffer(data, self.dtype).reshape(shape)

    def read(self) -> np.ndarray:
        check_fits("a saved array", math.prod(self.shape) * self.dtype.itemsize)
        array = np.empty(self.shape, self.dtype)
        fill(array, self)
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """So that a user's `restore` can treat it as the array that was saved."""
        return np.asarray(self.read(), dtype)

    def verify(self) -> None:
        for _ in self.chunks():
            pass

    def take(self, rows: np.ndarray) -> np.ndarray:
        """`array[rows]`, touching nothing else. Call `verify` first."""
        if rows.size and not 0 <= rows.min() <= rows.max() < self._rows:
            raise ValueError("an index points outside its array")
        taken = np.empty((*rows.shape, *self._row_shape), self.dtype)
        chunk, offset = np.divmod(rows, self._step)
        for index in np.unique(chunk):
            mapped = np.memmap(self._paths[index], self.dtype, "r").reshape(-1, *self._row_shape)
            taken[chunk == index] = mapped[offset[chunk == index]]
        return taken

    def span(self, start: int, stop: int) -> np.ndarray:
        """`array[start:stop]`, touching nothing else. Call `verify` first."""
        row_size, stop = math.prod(self._row_shape), min(stop, self._rows)
        if not 0 <= start < stop:
            raise ValueError("an index points outside its array")
        parts = []
        while start < stop:
            index, offset = divmod(start, self._step)
            rows, skipped = min(stop - start, self._step - offset), offset * row_size
            with self._paths[index].open("rb", buffering=0) as file:
                file.seek(skipped * self.dtype.itemsize)
                parts.append(file.read(rows * row_size * self.dtype.itemsize))
            start += rows
        return np.frombuffer(b"".join(parts), self.dtype).reshape(-1, *self._row_shape)

    def _layout(self) -> Iterator[tuple[int, Path, tuple[int, ...]]]:
        for index, path in enumerate(self._paths):
            start = index * self._step
            yield start, path, (min(self._step, self._rows - start), *self._row_shape)


def fill(
    target: np.ndarray, saved: SavedArray, check: Callable[[Any], object] | None = None
) -> None:
    """Stream `saved` into `target`, and let `check` refuse each chunk."""
    if saved.shape != target.shape or saved.dtype != target.dtype:
        raise ValueError(
            f"found a {saved.dtype} array of shape {saved.shape}, "
            f"expected {target.dtype} of shape {target.shape}"
        )
    for start, chunk in saved.chunks():
        if check is not None:
            check(chunk)
        np.atleast_1d(target)[start : start + len(chunk)] = chunk


def _read_chunk(path: Path, size: int) -> bytes:
    data = read_file(regular_file(path, size))
    if not path.name.endswith(f"-{xxhash.xxh3_64_hexdigest(data)}.bin"):
        raise DamagedError(f"{path} does not match its checksum")
    return data


def _is_shared(name: str, one: Path, other: Path) -> bool:
    return (other / name).exists() and (other / name).samefile(one / name)
