"""From a table with a row for each moment to transitions: sorted, checked, and cut at every gap.

A row holds what was observed, the action that was then taken, and the reward that this earned.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from ...common.nested import list_parts, map_parts
from ...common.spaces import integer_range
from ...memory.fields import FLOAT32_MAX
from ..settings.schema import ColumnSettings
from .logged_spaces import HAIR, logged_actions, logged_observations
from .steps import Spaces, Steps

_FLAG, _NUMBER = Discrete(2), Box(-np.inf, np.inf, ())


class Logbook:
    """`values` has a matrix for each key that `columns` names, with NaN for a missing value."""

    def __init__(
        self, values: dict[str, np.ndarray], columns: ColumnSettings, first_row: int
    ) -> None:
        self.values, self.columns, self.first_row = values, columns, first_row
        self.count = len(values["reward"])
        for key, matrix in values.items():
            if np.isnan(matrix).any(axis=1).all():
                names = ", ".join(columns.named()[key])
                raise ValueError(f"no row has a value for {names}")

    def own_spaces(self) -> tuple[Any, Any]:
        obs = self.values["observation"][_is_complete(self.values["observation"])]
        action = self.values["action"][_is_complete(self.values["action"])]
        if self.columns.discrete:
            self._check("action", Box(-(2**31), 2**31, action.shape[1:], np.int64), "whole")
        else:  # A code such as -9999 would become a bound, and dwarf every real action.
            low, high = np.quantile(action, [0.01, 0.99], axis=0)
            far = np.where(high > low, 100 * (high - low), np.inf)
            usual = Box(low - far, high + far, dtype=np.float64)
            self._check("action", usual, "near the other actions, or empty if it is unknown")
        return logged_observations(obs), logged_actions(action, self.columns.discrete)

    def steps(self, spaces: Spaces, say: Callable[[str], object]) -> Steps:
        if needed := sorted(spaces.extras.keys() - {*spaces.optional}):
            raise ValueError(f"a table cannot give {needed[0]}, which this run keeps for each step")
        kinds = dict.fromkeys(("observation", "next_observation"), spaces.observation)
        kinds |= {"action": spaces.action, "reward": _NUMBER}
        kinds |= dict.fromkeys(("terminated", "truncated"), _FLAG)
        for key in filter(self.values.__contains__, kinds):
            self._check(key, kinds[key], "0 or 1" if kinds[key] is _FLAG else None)
        complete = np.all([_is_complete(matrix) for matrix in self.values.values()], axis=0)
        terminated, truncated = self._column("terminated") == 1, self._column("truncated") == 1
        if 2 * (terminated & ~_is_complete(self.values["action"])).sum() > terminated.sum():
            raise ValueError(
                f"row {self._name(terminated & ~complete)} is terminated, but has no action. Mark "
                "the row of the action that ended the episode"
            )

        rows, goes_on, in_time = self._timeline(say)
        after = np.append(rows[1:], 0)
        goes_on &= ~(terminated | truncated)[rows]
        linked = goes_on & in_time & _is_complete(self.values["observation"])[after]
        needs_next = ~terminated[rows] & ("next_observation" not in self.values)
        kept = complete[rows] & (linked | ~needs_next)
        ends, gaps = (needs_next & x for x in (~goes_on, goes_on & ~in_time))
        self._report(rows[kept], rows[ends], rows[gaps], say)
        lengths = np.diff(np.flatnonzero(~goes_on))[:-1]  # The log may begin and end in an episode.
        if "terminated" not in self.values and len({*lengths}) > 1:
            say(
                "its episodes differ in length, and all count as cut off. If some ended for good, "
                "as by a failure, name the column that says so in columns.terminated"
            )

        cut = ~(linked & np.append(kept[1:], False))[kept]
        rows, after = rows[kept], np.where(linked, after, rows)[kept]
        fields, count = spaces.fields, (len(rows),)
        later = ("next_observation", rows) if "next_observation" in self.values else None
        obs, next_obs = (
            fields.obs.many(_split(self.values[key][at], spaces.observation), count)
            for key, at in (("observation", rows), later or ("observation", after))
        )
        action = fields.action.many(_split(self.values["action"][rows], spaces.action), count)
        reward, ended = self._column("reward")[rows].astype(np.float32), terminated[rows]
        extras = spaces.pack_extras({}, len(rows))
        return Steps(obs, action, reward, next_obs, ended, cut & ~ended, extras).cut_at_jumps()

    def _timeline(self, say: Callable[[str], object]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows in order, whether the next is of the same episode, and whether it is on time."""
        time, episode, rows = self._column("time"), self._column("episode"), np.arange(self.count)
        if "time" not in self.values:
            say("without columns.time, each row is taken to follow the one above it")
            return rows, np.append(np.diff(episode) == 0, False), np.ones(self.count, bool)
        rows = rows[~np.isnan(time + episode)]
        _, first, index = np.unique(episode[rows], return_index=True, return_inverse=True)
        np.minimum.at(began := np.full(len(first), np.inf), index, time[rows])
        rows = rows[np.lexsort((time[rows], first[index], began[index]))]
        same, waits = np.diff(episode[rows]) == 0, np.diff(time[rows])
        if len(twice := np.flatnonzero(same & (waits == 0))):
            one, other = rows[twice[0] : twice[0] + 2] + self.first_row
            raise ValueError(
                f"rows {one:,} and {other:,} have the same value in the column "
                f"{self.columns.time}. Remove one, tell their episodes apart with columns.episode, "
                "or if the clocks went back, add each time's UTC offset"
            )
        usual = np.quantile(waits[same], 0.5, method="lower") if same.any() else 0
        return rows, np.append(same, False), np.append(abs(waits - usual) < usual / 2, False)

    def _report(
        self, kept: np.ndarray, ends: np.ndarray, gaps: np.ndarray, say: Callable[[str], object]
    ) -> None:
        """Say how many rows give no transition, and why."""
        causes = "at the end of an episode", "before a gap in time", "at or before a missing value"
        reasons = np.full(self.count, 2, np.int8)
        reasons[ends], reasons[gaps], reasons[kept] = 0, 1, -1
        losses = ", ".join(
            f"{lost.sum():,} {cause} (the first is row {self._name(lost)})"
            for reason, cause in enumerate(causes)
            if (lost := reasons == reason).any()
        )
        if not len(kept):
            raise ValueError(f"no row leads to another. It has {losses}")
        if losses:
            say(f"left out {self.count - len(kept):,} of {self.count:,} rows: {losses}")

    def _check(self, key: str, space: Any, wanted: str | None = None) -> None:
        """Refuse a value that `space` cannot hold. A Box's bounds hold only for actions."""
        low, high, is_integer = np.hstack(
            [_limits(x, key == "action") for _, x in list_parts(space)]
        )
        values, names = self.values[key], self.columns.named()[key]
        if len(low) != values.shape[1]:
            raise ValueError(
                f"columns.{key} has {values.shape[1]} numbers a row, but {space} takes {len(low)}"
            )
        faults = (values < low) | (values > high) | (values % 1 > 0) & (is_integer > 0)
        if faults.any():
            row, at = np.argwhere(faults)[0]
            column = names[at] if len(names) == len(low) else f"{at} of {', '.join(names)}"
            wanted = wanted or f"within {'float32' if high[at] >= FLOAT32_MAX else space}"
            raise ValueError(
                f"row {row + self.first_row:,} has {values[row, at]:.9g} in the column {column}, "
                f"which must be {wanted}"
            )

    def _column(self, key: str) -> np.ndarray:
        return self.values[key][:, 0] if key in self.values else np.zeros(self.count)

    def _name(self, rows: np.ndarray) -> str:
        """The number of the first of these rows."""
        return f"{rows.argmax() + self.first_row:,}"


def _is_complete(matrix: Any) -> np.ndarray:
    return np.asarray(~np.isnan(matrix).any(axis=1))


def _limits(space: Any, is_bounded: bool) -> np.ndarray:
    """For each number of `space`: the least, the greatest, and whether it is whole."""
    if not isinstance(space, Box) or space.low.dtype.kind != "f":
        low, high = (space.low, space.high) if isinstance(space, Box) else integer_range(space)
        return np.reshape([low, high, np.ones_like(low)], (3, -1)).astype(float)
    low, high = np.reshape([space.low, space.high], (2, -1)).astype(float)
    slack = HAIR * (high - low) + 1e-6 if is_bounded else np.inf
    return np.array([low - slack, high + slack, np.zeros_like(low)]).clip(-FLOAT32_MAX, FLOAT32_MAX)


def _split(matrix: np.ndarray, space: Any) -> Any:
    """The columns in turn, as the parts of `space`."""
    ends = np.cumsum([math.prod(part.shape) for _, part in list_parts(space)])
    pieces = iter(np.split(matrix, ends[:-1], axis=1))
    return map_parts(lambda part: next(pieces).reshape(len(matrix), *part.shape), space)
