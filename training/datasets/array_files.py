"""Files of named arrays: NumPy's .npz, and HDF5 as D4RL uses it."""

import contextlib
import math
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...common.checks import check_fits
from ...common.disk import atomic_write
from ..optional_packages import naming_extras

_MARK = b"Written by Relive"


class Arrays(NamedTuple):
    """An open file. An array is read only when it is asked for."""

    file: Any
    keys: list[str]
    is_ours: bool
    """In a file that `write_npz` made, the flags mean what they say, however odd they look."""

    def read(self, key: str) -> np.ndarray:
        try:
            return np.asarray(self.file[key])
        except (ValueError, TypeError) as error:
            raise ValueError(
                f"{key} is not an array of numbers, one row a step ({error})"
            ) from error


def write_npz(path: Path, arrays: dict[str, Any]) -> None:
    with atomic_write(path) as temporary:
        with temporary.open("wb") as file:
            np.savez(file, **arrays)
        with zipfile.ZipFile(temporary, "a") as archive:
            archive.comment = _MARK


@contextlib.contextmanager
def open_arrays(path: Path) -> Iterator[Arrays]:
    is_hdf5 = path.suffix.lower() in (".hdf5", ".h5", ".hdf")
    try:
        with (_open_hdf5 if is_hdf5 else _open_npz)(path) as arrays:
            yield arrays
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, MemoryError) as error:
        raise ValueError(
            f"it is not a whole {'HDF5' if is_hdf5 else '.npz'} file ({error})"
        ) from error


@contextlib.contextmanager
def _open_npz(path: Path) -> Iterator[Arrays]:
    with zipfile.ZipFile(path) as archive:
        check_fits("its contents", sum(entry.file_size for entry in archive.infolist()))
        is_ours = archive.comment == _MARK
    with np.load(path, allow_pickle=False) as file:
        yield Arrays(file, list(file), is_ours)


@contextlib.contextmanager
def _open_hdf5(path: Path) -> Iterator[Arrays]:
    with naming_extras():
        import h5py
    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        found = {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
        sizes = (math.prod(x.shape or ()) * x.dtype.itemsize for x in found.values())
        check_fits("its contents", sum(sizes))
        yield Arrays(found, list(found), False)
