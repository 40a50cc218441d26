"""Which of a file's arrays is which column, whatever its maker called it."""

import re
from typing import Any

import numpy as np

from ...common.nested import Route, is_nested, list_parts, map_parts
from .array_files import Arrays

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
    "dones": ("dones", "done"),
}  # fmt: skip
"""Each column's usual names, with D4RL's first. Letter case, _ and - make no difference."""
INFOS = "infos"
"""The group in which D4RL keeps further numbers about each step."""


class Columns:
    """The columns of a file. A Dict's or Tuple's parts may each be an array: `observations/arm`."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self.keys = {column: key for column in NAMES if (key := self._choose(column))}
        """The file's key for each column that it has."""

    def __contains__(self, column: str) -> bool:
        return column in self.keys

    def require(self, *columns: str) -> None:
        if missing := [column for column in columns if column not in self]:
            hint = " (true ends only: time limits go in timeouts)" * ("terminals" in missing)
            found = ", ".join(self.arrays.keys) or "nothing"
            raise ValueError(f"it has no {', '.join(missing)}{hint}. It has: {found:.300}")

    def read(self, key: str, space: Any = None) -> Any:
        """The array `key`, or else a nest like `space` of the arrays below `key`."""
        if key in self.arrays.keys:
            return self.arrays.read(key)
        names = [part_key(key, route) for route, _ in list_parts(space)]
        if not is_nested(space) or not set(names) <= set(self.arrays.keys):
            raise ValueError(f"it has {', '.join(self._below(key)):.300}, not {', '.join(names)}")
        parts = map(self.arrays.read, names)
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
        return [key for key in self.arrays.keys if key not in used and not key.startswith(notes)]

    def _choose(self, column: str) -> str | None:
        names = {_plain(name) for name in NAMES[column]}
        keys = {*self.arrays.keys, *(key.partition("/")[0] for key in self.arrays.keys)}
        found = sorted(key for key in keys if _plain(key) in names)
        if column in found or not found:
            return column if found else None
        for other in found[1:]:
            ours, theirs = ([*map(self.arrays.read, self._below(k))] for k in (found[0], other))
            if len(ours) != len(theirs) or not all(map(np.array_equal, ours, theirs)):
                raise ValueError(
                    f"{found[0]} and {other} differ, and either could be the {column}. "
                    f"Call the right one {column}"
                )
        return found[0]

    def _below(self, key: str) -> list[str]:
        return [found for found in self.arrays.keys if f"{found}/".startswith(f"{key}/")]


def part_key(key: str, route: Route) -> str:
    return "/".join([key, *map(str, route)])


def _plain(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name).lower()
