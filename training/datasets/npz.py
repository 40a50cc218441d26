"""NumPy's .npz files, with the keys that D4RL made usual."""

import math
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from ...memory.checks import check_fits
from ...memory.disk import PARTIAL
from ...memory.field import Field
from .steps import Steps

KEYS = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
"""In the order of `Steps`."""
_OTHER_NAMES = {
    "terminations": "terminals", "terminated": "terminals",
    "truncations": "timeouts", "truncated": "timeouts", "next_obs": "next_observations",
}  # fmt: skip


def write(path: Path, steps: Steps) -> None:
    aside = path.with_name(path.name + PARTIAL)
    arrays: dict[str, Any] = dict(zip(KEYS, steps, strict=True))
    try:
        with aside.open("wb") as file:
            np.savez(file, **arrays)
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


def read(
    path: Path, obs_space: Any, action_space: Any, limit: int | None, say: Callable[[str], object]
) -> Steps:
    """`limit` is the environment's time limit, by which a file without timeouts is checked."""
    arrays = _arrays(path)
    count, flag = len(np.atleast_1d(arrays["actions"])), Discrete(2)
    if not count:
        raise ValueError("it holds no steps")

    def column(key: str, space: Any, rows: int = count) -> np.ndarray:
        field, values = Field(key, space), arrays[key]
        shape = (rows, *field.shape)
        if [n for n in values.shape if n != 1] == [n for n in shape if n != 1]:
            values = values.reshape(shape)  # Such as (n, 1) for (n,).
        return field.many(values, (rows,))

    action, reward = (
        column("actions", action_space),
        column("rewards", Box(-math.inf, math.inf, ())),
    )
    terminated = column("terminals", flag).astype(bool)
    truncated = (
        column("timeouts", flag).astype(bool) if "timeouts" in arrays else terminated & False
    )
    if "next_observations" in arrays:
        obs, next_obs = column("observations", obs_space), column("next_observations", obs_space)
        steps = Steps(obs, action, reward, next_obs, terminated, truncated).cut_at_jumps()
        if "timeouts" not in arrays:
            _check_lengths(steps.terminated, steps.truncated, limit, ends_are_seen=True)
        return steps
    if "timeouts" not in arrays:
        _check_lengths(terminated, truncated, limit, ends_are_seen=False)
    has_last = arrays["observations"].shape[:1] == (count + 1,)
    seen = column("observations", obs_space, count + has_last)
    steps = _shifted(seen, action, reward, terminated, truncated)
    if not len(steps.reward):
        raise ValueError("without next_observations, it shows the outcome of no step")
    if dropped := count - len(steps.reward):
        say(f"{path.name} has no next_observations, so {dropped:,} last steps are left out.")
    return steps


def _arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            check_fits("its contents", sum(entry.file_size for entry in archive.infolist()))
        with np.load(path, allow_pickle=False) as file:
            names = {_OTHER_NAMES.get(key, key): key for key in sorted(file, key=KEYS.__contains__)}
            if missing := [key for key in (*KEYS[:3], "terminals") if key not in names]:
                hint = " (true ends only: time limits go in timeouts)" * ("terminals" in missing)
                found = ", ".join(file) or "nothing"
                raise ValueError(f"it has no {', '.join(missing)}{hint}. It has: {found:.300}")
            return {key: _array(file, names[key]) for key in KEYS if key in names}
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, MemoryError) as error:
        raise ValueError(f"it is not a whole .npz file ({error})") from error


def _array(file: Any, key: str) -> np.ndarray:
    try:
        return np.asarray(file[key])
    except ValueError as error:
        raise ValueError(f"{key} is not an array of numbers, one row a step ({error})") from error


def _check_lengths(
    terminated: np.ndarray, truncated: np.ndarray, limit: int | None, ends_are_seen: bool
) -> None:
    """Refuse what would stitch episodes together, or take a time limit for a true end."""
    if limit is None:
        return
    lengths = np.diff(
        np.flatnonzero(terminated | truncated), prepend=-1, append=len(terminated) - 1
    )
    if not ends_are_seen and lengths.max() > limit:
        raise ValueError(
            f"episodes here end after {limit:,} steps, but with neither timeouts nor "
            "next_observations the file does not show where. Add one of them"
        )
    if ((lengths[:-1] == limit) & terminated[terminated | truncated]).any():
        raise ValueError(
            f"terminals is set at the time limit of {limit:,} steps and there are no timeouts, so "
            "time limits cannot be told from true ends. Mark them in timeouts instead"
        )


def _shifted(
    seen: np.ndarray,
    action: np.ndarray,
    reward: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
) -> Steps:
    """Take each step's outcome from the next row.

    After an episode's last step that row is a new start. A termination needs no outcome, but a
    step that was cut off does, so it is dropped.
    """
    rows = np.arange(len(reward))
    has_last = len(seen) > len(rows)
    known = np.append(~(terminated | truncated)[:-1], has_last)
    kept = known | terminated
    cut = truncated | ~np.append(kept[1:], False) & ~terminated
    steps = Steps(seen[rows], action, reward, seen[rows + known], terminated, cut)
    return Steps(*(column[kept] for column in steps))
