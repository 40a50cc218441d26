"""NumPy's .npz files, with the keys that D4RL made usual."""

import math
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from ....common.checks import check_fits
from ....common.disk import PARTIAL
from ....memory.toolkit import Field
from .ends import check_ends, from_next_rows, shows_resets
from .steps import Steps

KEYS = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
"""In the order of `Steps`."""
_MARK = b"Written by Relive"
"""In such a file the flags are known to mean what they say, however odd they look."""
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
        with zipfile.ZipFile(aside, "a") as archive:
            archive.comment = _MARK
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


def read(
    path: Path, obs_space: Any, action_space: Any, limit: int | None, say: Callable[[str], object]
) -> Steps:
    """`limit` is the environment's time limit, by which a file without timeouts is checked."""
    arrays, ours = _arrays(path)
    count, flag = len(np.atleast_1d(arrays["actions"])), Discrete(2)
    if not count:
        raise ValueError("it holds no steps")

    def column(key: str, space: Any, rows: int = count) -> np.ndarray:
        field, values = Field(key, space), arrays[key]
        shape = (rows, *field.shape)
        if [n for n in values.shape if n != 1] == [n for n in shape if n != 1]:
            values = values.reshape(shape)  # Such as (n, 1) for (n,).
        return field.many(values, (rows,))

    action = column("actions", action_space)
    reward = column("rewards", Box(-math.inf, math.inf, ()))
    arrays.setdefault("timeouts", np.zeros(count, bool))
    terminated, timeouts = (column(key, flag).astype(bool) for key in ("terminals", "timeouts"))
    if "next_observations" in arrays:
        seen, next_obs = (column(key, obs_space) for key in ("observations", "next_observations"))
        given = Steps(seen, action, reward, next_obs, terminated, timeouts)
        steps = given.cut_at_jumps()
        if ours:
            return steps
        check_ends(terminated, timeouts, steps.truncated, limit)
        if not shows_resets(given):
            return steps
        timeouts = steps.truncated  # And the rest is as if there were no next_observations.
    else:
        check_ends(terminated, timeouts, timeouts, limit)
        has_last = arrays["observations"].shape[:1] == (count + 1,)
        seen = column("observations", obs_space, count + has_last)
    steps = from_next_rows(seen, action, reward, terminated, timeouts)
    if not len(steps.reward):
        raise ValueError("without next_observations, it shows the outcome of no step")
    if dropped := count - len(steps.reward):
        say(f"{path.name} does not show where {dropped:,} last steps led, so they are left out.")
    return steps


def _arrays(path: Path) -> tuple[dict[str, np.ndarray], bool]:
    """The arrays by their usual keys, and whether `write` made the file."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_fits("its contents", sum(entry.file_size for entry in archive.infolist()))
            ours = archive.comment == _MARK
        with np.load(path, allow_pickle=False) as file:
            names = {_OTHER_NAMES.get(key, key): key for key in sorted(file, key=KEYS.__contains__)}
            if missing := [key for key in (*KEYS[:3], "terminals") if key not in names]:
                hint = " (true ends only: time limits go in timeouts)" * ("terminals" in missing)
                found = ", ".join(file) or "nothing"
                raise ValueError(f"it has no {', '.join(missing)}{hint}. It has: {found:.300}")
            return {key: _array(file, names[key]) for key in KEYS if key in names}, ours
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, MemoryError) as error:
        raise ValueError(f"it is not a whole .npz file ({error})") from error


def _array(file: Any, key: str) -> np.ndarray:
    try:
        return np.asarray(file[key])
    except ValueError as error:
        raise ValueError(f"{key} is not an array of numbers, one row a step ({error})") from error
