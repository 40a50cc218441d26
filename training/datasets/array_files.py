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
from ..settings.schema import ColumnSettings
from .columns import INFOS, Columns, Named, naming, open_columns, part_key, write_npz
from .logged_spaces import logged_actions, logged_observations
from .rows import Rows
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


def read(
    path: Path,
    spaces: Spaces,
    limit: int | None,
    say: Callable[[str], object],
    ordered: bool = False,
    named: Named | None = None,
) -> Steps:
    """`limit` is the environment's time limit, and `ordered` the user's word on the rows."""
    with open_columns(path, named or {}) as columns:
        table, has_next = _Table(columns, spaces), "next_observations" in columns
        action, reward = table.get("actions", spaces.action), table.get("rewards", _NUMBER)
        is_rlds = not has_next and table.is_rlds()
        ends, extras = table.rlds_ends() if is_rlds else table.ends(), table.extras()
        obs, next_obs = table.observations() if has_next else table.observations_alone()
        steps = Steps(obs, action, reward, next_obs, *ends, extras)
    if has_next and columns.is_ours:
        return steps.cut_at_jumps()
    rows = Rows(steps, spaces, limit, ordered, lambda words: say(f"{path.name}: {words}."))
    if has_next:
        return rows.with_next_observations()
    if is_rlds:
        has_both = "firsts" in columns and "dones" in columns  # They have been found to agree.
        return rows.from_rlds(is_order_shown=has_both and bool(steps.done.any()))
    return rows.from_following_rows(table.has_last_observation)


def describe(path: Path, named: ColumnSettings) -> tuple[int, Callable[[], tuple[Any, Any]]]:
    def spaces() -> tuple[Any, Any]:
        with open_columns(path, named.named()) as columns:
            if not np.isfinite(obs := columns.read(columns.keys["observations"])).all():
                obs = np.nan_to_num(obs)  # Reading the steps names the row.
        known = np.isfinite(actions).reshape(len(actions), -1).all(axis=1)
        return logged_observations(obs), logged_actions(actions[known], named.discrete)

    with open_columns(path, named.named()) as columns:
        columns.require("observations", "actions", "rewards")
        actions = np.atleast_1d(columns.read(columns.keys["actions"]))
    if not len(actions) or actions.dtype.kind not in "biuf":
        raise ValueError("it holds no steps with numbers for actions")
    return len(actions), spaces


def numbers_observed(path: Path, named: ColumnSettings) -> int:
    with open_columns(path, named.named()) as columns:
        columns.require("observations")
        return sum(math.prod(x.shape[1:]) for x in columns.parts(columns.keys["observations"]))


class _Table:
    """Validated columns. A missing one is derived only if no unused array could be it."""

    def __init__(self, columns: Columns, spaces: Spaces) -> None:
        columns.require("observations", "actions", "rewards")
        self.columns, self.spaces = columns, spaces
        self.count = len(np.atleast_1d(columns.read(columns.keys["actions"], spaces.action)))
        if not self.count:
            raise ValueError("it holds no steps")

    def get(self, column: str, space: Any) -> np.ndarray:
        return self._read(self.columns.keys[column], space)

    def flags(self, column: str) -> np.ndarray:
        return self.get(column, _FLAG).astype(bool)

    def is_rlds(self) -> bool:
        """Whether, as in RLDS, each episode has a last row with only its final observation."""
        columns = self.columns
        found = "firsts" in columns or columns.is_called("dones", "is_last")
        if not found and columns.is_called("terminals", "is_terminal"):
            raise ValueError(
                "is_terminal marks an episode's final observation in RLDS, and its last step "
                "elsewhere. Add RLDS's is_last, or call it terminals if each row is a step"
            )
        return found and columns.is_called("terminals", "is_terminal")

    def rlds_ends(self) -> tuple[np.ndarray, np.ndarray]:
        """The flags of the rows that hold final observations."""
        terminal = self.flags("terminals")
        last = self.flags("dones") if "dones" in self.columns else None
        if "firsts" in self.columns:
            before_first = np.append(self.flags("firsts")[1:], True)
            last = before_first if last is None else last
            if len(odd := np.flatnonzero(last[:-1] != before_first[:-1])):
                raise ValueError(f"is_last in row {odd[0]:,} differs from is_first in the next row")
        assert last is not None
        if len(odd := np.flatnonzero(terminal & ~last)):
            raise ValueError(f"is_terminal is set in row {odd[0]:,}, but the episode goes on")
        return terminal, last & ~terminal

    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Which steps terminated, and which were truncated."""
        if (
            "dones" in self.columns
            and "timeouts" in self.columns
            and "terminals" not in self.columns
        ):
            dones, timeouts = self.flags("dones"), self.flags("timeouts")
            # To some tools `done` is any end, and to others only a true one.
            return dones & ~timeouts if dones[timeouts].all() else dones, timeouts
        self.columns.require("terminals")
        terminated = self.flags("terminals")
        if "timeouts" in self.columns:
            return terminated, self.flags("timeouts")
        if "dones" in self.columns:
            return terminated, self.flags("dones") & ~terminated
        if "firsts" in self.columns:
            return terminated, np.append(self.flags("firsts")[1:], False) & ~terminated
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
            if len(key) > 1 and key in second and first not in second and not self.columns.is_named:
                raise ValueError(
                    f"{second} seems to follow {key}, not {first}. Call the right pair "
                    "observations and next_observations"
                )
        space = self.spaces.observation
        return self._read(first, space), self._read(second, space)

    def observations_alone(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's observation and the following row's. There may be one more than steps."""
        space, own = self.spaces.observation, self.columns.keys["observations"]
        _, part = next(list_parts(self.columns.read(own, space)))
        self.has_last_observation = part.shape[:1] == (self.count + 1,)
        seen = self._read(own, space, self.count + self.has_last_observation)
        for key in dict.fromkeys(x.partition("/")[0] for x in self.columns.left_over()):
            found = self._try(key, space)
            if _SUGGESTS_NEXT.search(key) if found is None else (found != seen[: self.count]).any():
                raise _could_be(key, "next_observations")
        return seen[: self.count], seen[np.minimum(np.arange(self.count) + 1, len(seen) - 1)]

    def extras(self) -> np.ndarray:
        # In other tools' files, a mask may describe either end of a step.
        ours = self.columns.names if self.columns.is_ours else []
        known = [name for name in self.spaces.optional if f"{INFOS}/{name}" in ours]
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
        float64 = space is self.spaces.observation and self.spaces.fields.float64
        return field_for(key, space, float64).many(self._values(key, space, rows), (rows,))

    def _values(self, key: str, space: Any, rows: int) -> Any:
        values = self.columns.read(key, space)
        for _, part in list_parts(values):
            if part.ndim and part.dtype.kind == "f" and (bad := ~np.isfinite(part)).any():
                raise ValueError(f"{key} contains {part[bad][0]} in row {bad.nonzero()[0][0]:,}")
        if is_nested(space) and isinstance(values, np.ndarray):
            if values.dtype.kind not in "biuf" or values.shape[:1] != (rows,):
                raise ValueError(f"{key} must be {rows:,} rows of numbers, not {values.shape}")
            return unflatten_batch(space, values.reshape(rows, -1))
        return map_parts(lambda part, x: _fit(x, (rows, *part.shape)), space, values)


def _fit(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Add or remove axes of size 1, as for (n, 1) in place of (n,)."""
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
        f"it has no {column}, but its key {key} could be them. If it is, call it {column}"
        f"{naming(column)}. If not, remove it or call it {INFOS}/{key}"
    )
