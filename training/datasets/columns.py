"""Files of named arrays (.npz, and HDF5 as D4RL uses it), and which array is which column."""

import contextlib
import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...common.checks import check_fits
from ...common.disk import atomic_write
from ...common.nested import Route, is_nested, list_parts, map_parts
from ..optional_packages import naming_extras

_MARK = b"Written by Relive"
_STATES = ("observations", "observation", "obs", "states", "state", "o", "s")
_NEXT = ("next_{}", "{}_next", "{}2", "{}_prime", "{}_tp1")
NAMES = {
    "observations": _STATES,
    "actions": ("actions", "action", "acts", "act", "a"),
    "rewards": ("rewards", "reward", "rews", "rew", "r"),
    "next_observations": (
        *(form.format(name) for form in _NEXT for name in _STATES),
        *(f"new_{name}" for name in _STATES if len(name) > 1),
    ),
    "terminals": (
        "terminals", "terminal", "terminations", "termination", "terminated", "terminateds",
        "is_terminal", "is_terminated",
    ),
    "timeouts": (
        "timeouts", "timeout", "truncations", "truncation", "truncated", "truncateds",
        "is_truncated", "TimeLimit.truncated", "infos/TimeLimit.truncated",
    ),
    "dones": ("dones", "done", "is_last"),
    "firsts": ("is_first",),
}  # fmt: skip
"""Each column's usual names, with D4RL's first. Letter case, _ and - make no difference."""
INFOS = "infos"
"""The group in which D4RL keeps further numbers about each step."""


class Columns:
    """An open file's columns. Each part of a Dict or Tuple may be an array: `observations/arm`."""

    def __init__(self, arrays: Mapping[str, Any], is_ours: bool) -> None:
        self._arrays, self.names, self.is_ours = arrays, list(arrays), is_ours
        """A file that `write_npz` made is believed, however odd its rows look."""
        self.keys = {column: key for column in NAMES if (key := self._choose(column))}
        """The file's key for each column that it has."""

    def __contains__(self, column: str) -> bool:
        return column in self.keys

    def require(self, *columns: str) -> None:
        if missing := [column for column in columns if column not in self]:
            hint = " (true ends only: time limits go in timeouts)" * ("terminals" in missing)
            found = ", ".join(self.names) or "nothing"
            raise ValueError(f"it has no {', '.join(missing)}{hint}. It has: {found:.300}")

    def read(self, key: str, space: Any = None) -> Any:
        """The array `key`, or else a nest like `space` of the arrays below `key`."""
        if key in self.names:
            return self._array(key)
        names = [part_key(key, route) for route, _ in list_parts(space)]
        if not is_nested(space) or not set(names) <= set(self.names):
            raise ValueError(f"it has {', '.join(self._below(key)):.300}, not {', '.join(names)}")
        parts = map(self._array, names)
        return map_parts(lambda _: next(parts), space)

    def extra_key(self, name: str) -> str:
        for key in (f"{INFOS}/{name}", f"extras/{name}", name):
            if self._below(key):
                return key
        raise ValueError(f"it has no {INFOS}/{name}, which this run keeps with each step")

    def left_over(self) -> list[str]:
        """The keys that no column uses, apart from those in D4RL's groups of notes."""
        used = {below for key in self.keys.values() for below in self._below(key)}
        notes = f"{INFOS}/", "metadata/"
        return [key for key in self.names if key not in used and not key.startswith(notes)]

    def is_called(self, column: str, name: str) -> bool:
        return _plain(self.keys.get(column, "")) == _plain(name)

    def _array(self, key: str) -> np.ndarray:
        try:
            return np.asarray(self._arrays[key])
        except (ValueError, TypeError) as error:
            raise ValueError(
                f"{key} is not an array of numbers, one row a step ({error})"
            ) from error

    def _choose(self, column: str) -> str | None:
        names = {_plain(name) for name in NAMES[column]}
        keys = {*self.names, *(key.partition("/")[0] for key in self.names)}
        found = sorted(key for key in keys if _plain(key) in names)
        if column in found or not found:
            return column if found else None
        for other in found[1:]:
            ours, theirs = ([*map(self._array, self._below(k))] for k in (found[0], other))
            if len(ours) != len(theirs) or not all(map(np.array_equal, ours, theirs)):
                raise ValueError(
                    f"{found[0]} and {other} differ, and either could be the {column}. "
                    f"Call the right one {column}"
                )
        return found[0]

    def _below(self, key: str) -> list[str]:
        return [found for found in self.names if f"{found}/".startswith(f"{key}/")]


def write_npz(path: Path, arrays: dict[str, Any]) -> None:
    with atomic_write(path) as temporary:
        with temporary.open("wb") as file:
            np.savez(file, **arrays)
        with zipfile.ZipFile(temporary, "a") as archive:
            archive.comment = _MARK


@contextlib.contextmanager
def open_columns(path: Path) -> Iterator[Columns]:
    kind = "HDF5" if path.suffix.lower() in (".hdf5", ".h5", ".hdf") else ".npz"
    try:
        if kind == ".npz":
            with zipfile.ZipFile(path) as archive:
                check_fits("its contents", sum(entry.file_size for entry in archive.infolist()))
            with np.load(path, allow_pickle=False) as file:
                yield Columns(file, is_ours=archive.comment == _MARK)
            return
        with naming_extras():
            import h5py
        with h5py.File(path, "r") as file:
            names: list[str] = []
            file.visit(names.append)
            found = {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
            sizes = (math.prod(x.shape or ()) * x.dtype.itemsize for x in found.values())
            check_fits("its contents", sum(sizes))
            yield Columns(found, is_ours=False)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, MemoryError) as error:
        raise ValueError(f"it is not a whole {kind} file ({error})") from error


def part_key(key: str, route: Route) -> str:
    return "/".join([key, *map(str, route)])


def _plain(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name).lower()
