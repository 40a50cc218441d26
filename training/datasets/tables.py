"""Experience as one table with a row for each step, as in D4RL: .npz and .hdf5 files."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from ...common.flat import flatten_batch, unflatten_batch
from ...common.nested import is_nested, list_parts, map_parts
from ...memory.fields import field_for
from .array_files import open_arrays, write_npz
from .columns import INFOS, Columns, part_key
from .ends import check_ends, from_next_rows, seems_shuffled, shows_resets
from .steps import Spaces, Steps

_FLAG, _NUMBER = Discrete(2), Box(-math.inf, math.inf, ())
_SUGGESTS_NEXT = re.compile(r"(next|prime|successor)(?!.*(act|rew))", re.IGNORECASE)
_SUGGESTS_END = re.compile(r"time|trunc|limit|cut|end|last|first|start|reset|done", re.IGNORECASE)


def write(path: Path, steps: Steps, spaces: Spaces) -> None:
    obs, next_obs = (
        _flat(spaces.observation, spaces.fields.obs.unpack(x)) for x in (steps.obs, steps.next_obs)
    )
    extras = {part_key(INFOS, route): x for route, x in list_parts(spaces.unpack_extras(steps))}
    columns = {
        "observations": obs, "actions": steps.action, "rewards": steps.reward,
        "next_observations": next_obs, "terminals": steps.terminated, "timeouts": steps.truncated,
    }  # fmt: skip
    write_npz(path, columns | extras)


def read(path: Path, spaces: Spaces, limit: int | None, say: Callable[[str], object]) -> Steps:
    """`limit` is the environment's time limit, by which a file without timeouts is checked."""
    with open_arrays(path) as arrays:
        table = _Table(Columns(arrays), spaces)
        action, reward = table.get("actions", spaces.action), table.get("rewards", _NUMBER)
        terminated, timeouts = table.ends()
        extras = table.extras(arrays)
        if "next_observations" in table.columns:
            seen, next_obs = table.observations()
            given = Steps(seen, action, reward, next_obs, terminated, timeouts, extras)
            steps = given.cut_at_jumps()
            if arrays.is_ours:
                return steps
            check_ends(terminated, timeouts, steps.truncated, limit)
            if not (spaces.has_floats and shows_resets(given)):
                return steps
            timeouts = steps.truncated  # And the rest is as if there were no next_observations.
        else:
            seen = table.observations_alone()
            check_ends(terminated, timeouts, timeouts, limit)
    steps = from_next_rows(Steps(seen, action, reward, seen, terminated, timeouts, extras))
    if not len(steps.reward):
        raise ValueError("without next_observations, it shows the outcome of no step")
    say(f"The next observations in {path.name} are taken from each following row.")
    if dropped := len(reward) - len(steps.reward):
        say(f"{path.name} does not show where {dropped:,} last steps led, so they are left out.")
    if seems_shuffled(steps, spaces):
        say(
            f"Warning: the rows of {path.name} resemble their neighbours no more than any others. "
            "If they are shuffled, those next observations are wrong: save next_observations too."
        )
    return steps


class _Table:
    """Checked columns. One is made up only where no key that is left over could be it."""

    def __init__(self, columns: Columns, spaces: Spaces) -> None:
        ends = "dones" if "dones" in columns and "timeouts" in columns else "terminals"
        columns.require("observations", "actions", "rewards", ends)
        self.columns, self.spaces = columns, spaces
        self.count = len(np.atleast_1d(columns.read(columns.keys["actions"])))
        if not self.count:
            raise ValueError("it holds no steps")

    def get(self, column: str, space: Any, rows: int | None = None) -> np.ndarray:
        return self._read(self.columns.keys[column], space, rows)

    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        if "terminals" not in self.columns:
            dones, timeouts = (self.get(x, _FLAG).astype(bool) for x in ("dones", "timeouts"))
            # To some tools `done` is any end, and to others only a true one.
            return dones & ~timeouts if dones[timeouts].all() else dones, timeouts
        terminated = self.get("terminals", _FLAG).astype(bool)
        if "timeouts" in self.columns:
            return terminated, self.get("timeouts", _FLAG).astype(bool)
        if "dones" in self.columns:
            return terminated, self.get("dones", _FLAG).astype(bool) & ~terminated
        for key in self.columns.left_over():
            # Next observations show where episodes end, so beside them only a name is a sign.
            if "next_observations" not in self.columns or _SUGGESTS_END.search(key):
                flags = self._try(key, _FLAG)
                if flags is not None and (flags.astype(bool) & ~terminated).any():
                    raise _could_be(key, "timeouts")
        return terminated, np.zeros(self.count, bool)

    def observations(self) -> tuple[np.ndarray, np.ndarray]:
        first, second = (self.columns.keys[x] for x in ("observations", "next_observations"))
        for key in self.columns.left_over():
            if len(key) > 1 and key in second and first not in second:
                raise ValueError(
                    f"{second} seems to follow {key}, not {first}. Call the right pair "
                    "observations and next_observations"
                )
        return self._read(first, self.spaces.observation), self._read(
            second, self.spaces.observation
        )

    def observations_alone(self) -> np.ndarray:
        """They may have one row more than there are steps."""
        space, own = self.spaces.observation, self.columns.keys["observations"]
        _, part = next(list_parts(self.columns.read(own, space)))
        seen = self._read(own, space, self.count + (part.shape[:1] == (self.count + 1,)))
        for key in dict.fromkeys(x.partition("/")[0] for x in self.columns.left_over()):
            found = self._try(key, space)
            if _SUGGESTS_NEXT.search(key) if found is None else (found != seen[: self.count]).any():
                raise _could_be(key, "next_observations")
        return seen

    def extras(self, arrays: Any) -> np.ndarray:
        # Others' infos may be about either end of a step.
        known = [
            x for x in self.spaces.optional if arrays.is_ours and f"{INFOS}/{x}" in arrays.keys
        ]
        given = {
            name: self._values(self.columns.extra_key(name), space, self.count)
            for name, space in self.spaces.extras.items()
            if name in known or name not in self.spaces.optional
        }
        return self.spaces.pack_extras(given, self.count)

    def _try(self, key: str, space: Any) -> np.ndarray | None:
        try:
            return self._read(key, space)
        except ValueError:
            return None

    def _read(self, key: str, space: Any, rows: int | None = None) -> np.ndarray:
        rows = rows or self.count
        return field_for(key, space).many(self._values(key, space, rows), (rows,))

    def _values(self, key: str, space: Any, rows: int) -> Any:
        values = self.columns.read(key, space)
        if is_nested(space) and isinstance(values, np.ndarray):
            if values.dtype.kind not in "biuf" or values.shape[:1] != (rows,):
                raise ValueError(f"{key} must be {rows:,} rows of numbers, not {values.shape}")
            return unflatten_batch(space, values.reshape(rows, -1))
        return map_parts(lambda part, x: _fit(x, (rows, *part.shape)), space, values)


def _fit(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Such as (n, 1) for (n,)."""
    same = [n for n in values.shape if n != 1] == [n for n in shape if n != 1]
    return values.reshape(shape) if same else values


def _flat(space: Any, obs: Any) -> Any:
    if not is_nested(space):
        return obs
    flat = flatten_batch(space, obs)
    narrow = flat.astype(np.float32) if flat.dtype == np.float64 else flat
    return narrow if np.array_equal(narrow, flat) else flat


def _could_be(key: str, column: str) -> ValueError:
    return ValueError(
        f"it has no {column}, but its key {key} could be them. If it is, call it {column}; if not, "
        f"remove it or call it {INFOS}/{key}"
    )
