"""Files of named arrays (.npz, and HDF5 as D4RL uses it), and which array is which column."""

import contextlib
import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...common.checks import check_fits
from ...common.disk import atomic_write
from ...common.nested import Route, is_nested, list_parts, map_parts
from ..optional_packages import naming_extras

Named = Mapping[str, Sequence[str]]
"""The names that `columns.*` gives, by key."""
_MARK = b"Written by Relive"
NAMES = {
    "observations": ("observation", "obs", "state"),
    "actions": ("action", "act"),
    "rewards": ("reward",),
    "next_observations": ("next_observation", "obs2", "next_state"),
    "terminals": ("terminal", "terminated", "is_terminal"),
    "timeouts": ("timeout", "truncated"),
    "dones": ("done", "is_last"),
    "firsts": ("is_first",),
}
"""The names that need no `columns.*`. Letter case, _, - and a plural make no difference."""
KEYS = {
    "observations": "observation", "actions": "action", "rewards": "reward",
    "next_observations": "next_observation", "terminals": "terminated", "timeouts": "truncated",
}  # fmt: skip
"""The key in `columns` that names each."""
INFOS = "infos"
"""The group in which D4RL keeps further numbers about each step."""


class Columns:
    """An open file's columns. Each part of a Dict or Tuple may be an array: `observations/arm`."""

    def __init__(self, arrays: Mapping[str, Any], is_ours: bool, named: Named) -> None:
        self._arrays, self.names, self.is_ours = arrays, list(arrays), is_ours
        """A file that `write_npz` made is believed, however odd its rows look."""
        for setting, names in named.items():
            if absent := [name for name in names if not self._below(name)]:
                raise ValueError(f"columns.{setting}: it has no {absent[0]}. {self._contents()}")
        self._named = {",".join(names): names for names in named.values()}
        self.is_named = "observation" in named and "next_observation" in named
        self._taken = {name for names in named.values() for name in names}
        given = {column: ",".join(named.get(KEYS.get(column, ""), ())) for column in NAMES}
        self.keys = {x: key for x in NAMES if (key := given[x] or self._choose(x))}
        """The file's key for each column that it has. Commas join arrays that lie side by side."""

    def __contains__(self, column: str) -> bool:
        return column in self.keys

    def require(self, *columns: str) -> None:
        if missing := [column for column in columns if column not in self]:
            hint = " (true ends only: time limits go in timeouts)" * ("terminals" in missing)
            keys = " ".join(f"columns.{KEYS[column]}=NAME" for column in missing)
            raise ValueError(
                f"it has no {', '.join(missing)}{hint}. {self._contents()}. To name one, add {keys}"
            )

    def read(self, key: str, space: Any = None) -> Any:
        """The array `key`, or else a nest like `space` of the arrays below `key`."""
        if key in self.names:
            return self._array(key)
        if len(self._named.get(key, ())) > 1:
            return self.side_by_side(self._named[key])
        names = [part_key(key, route) for route, _ in list_parts(space)]
        if space is None:
            raise ValueError(f"{key} has parts, whose spaces only an environment knows: add env=")
        if not is_nested(space) or not set(names) <= set(self.names):
            raise ValueError(f"it has {', '.join(self._below(key)):.300}, not {', '.join(names)}")
        parts = map(self._array, names)
        return map_parts(lambda _: next(parts), space)

    def parts(self, key: str) -> list[np.ndarray]:
        return [*map(self._array, self._below(key))] or [self.read(key)]

    def side_by_side(self, names: Sequence[str]) -> np.ndarray:
        arrays = [np.atleast_1d(self.read(name)) for name in names]
        if len({len(x) for x in arrays}) > 1:
            raise ValueError(f"{', '.join(names)} do not have equally many rows")
        return np.hstack([x.reshape(len(x), math.prod(x.shape[1:])) for x in arrays])

    def extra_key(self, name: str) -> str:
        for key in (f"{INFOS}/{name}", f"extras/{name}", name):
            if self._below(key):
                return key
        raise ValueError(f"it has no {INFOS}/{name}, which this run keeps with each step")

    def left_over(self) -> list[str]:
        """The keys that no column uses, apart from those in D4RL's groups of notes."""
        used = {x for key in (*self.keys.values(), *self._taken) for x in self._below(key)}
        notes = f"{INFOS}/", "metadata/"
        return [key for key in self.names if key not in used and not key.startswith(notes)]

    def is_called(self, column: str, name: str) -> bool:
        return _plain(self.keys.get(column, "")) == _plain(name)

    def _contents(self) -> str:
        return f"It has: {', '.join(self.names) or 'nothing':.300}"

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
        found = sorted(key for key in keys - self._taken if _plain(key) in names)
        if column in found or not found:
            return column if found else None
        for other in found[1:]:
            ours, theirs = map(self.parts, (found[0], other))
            if len(ours) != len(theirs) or not all(map(np.array_equal, ours, theirs)):
                raise ValueError(
                    f"{found[0]} and {other} differ, and either could be the {column}. "
                    f"Call the right one {column}{naming(column)}"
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
def open_columns(path: Path, named: Named) -> Iterator[Columns]:
    kind = "HDF5" if path.suffix.lower() in (".hdf5", ".h5", ".hdf") else ".npz"
    try:
        if kind == ".npz":
            with zipfile.ZipFile(path) as archive:
                check_fits("its contents", sum(entry.file_size for entry in archive.infolist()))
            with np.load(path, allow_pickle=False) as file:
                yield Columns(file, archive.comment == _MARK, named)
            return
        with naming_extras():
            import h5py
        with h5py.File(path, "r") as file:
            names: list[str] = []
            file.visit(names.append)
            found = {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
            sizes = (math.prod(x.shape or ()) * x.dtype.itemsize for x in found.values())
            check_fits("its contents", sum(sizes))
            yield Columns(found, False, named)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, MemoryError) as error:
        raise ValueError(f"it is not a whole {kind} file ({error})") from error


def naming(column: str) -> str:
    return f", or name it in columns.{KEYS[column]}" if column in KEYS else ""


def part_key(key: str, route: Route) -> str:
    return "/".join([key, *map(str, route)])


def _plain(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name).lower().removesuffix("s")
