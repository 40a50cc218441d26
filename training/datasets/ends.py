"""Where episodes end and where steps lead, in files that do not quite say."""

import numpy as np

from ...common.nested import list_parts
from .steps import Spaces, Steps

_LEAST_ROWS, _MOST_ROWS, _MOST_FEATURES = 100, 2000, 500


def check_ends(
    terminated: np.ndarray, timeouts: np.ndarray, jumps: np.ndarray, limit: int | None
) -> None:
    """Refuse what would stitch episodes together, or take a time limit for a true end.

    `jumps` are the ends that the observations show, and `limit` the environment's time limit.
    """
    if timeouts.any() and terminated[timeouts].all():
        raise ValueError(
            "every timeout is also a terminal, as where terminals holds `done`. If those were not "
            "true ends, save terminals & ~timeouts; if they were, save timeouts & ~terminals"
        )
    if limit is None or timeouts[:-1].any():
        return
    ends = np.flatnonzero(terminated | np.append(jumps[:-1], True))
    lengths = np.diff(ends, prepend=-1)
    if lengths.max() > limit:
        raise ValueError(
            f"episodes here end after {limit:,} steps, but the file goes on for {lengths.max():,} "
            "and does not show where they ended. Mark those steps in timeouts"
        )
    if (terminated[ends] & (lengths == limit)).any():
        raise ValueError(
            f"terminals is set at the time limit of {limit:,} steps and no timeout is, so time "
            "limits cannot be told from true ends. Mark them in timeouts instead"
        )


def shows_resets(steps: Steps) -> bool:
    """Whether each timeout leads to the next episode's first observation, as in an autoreset.

    Only among floats is that no chance.
    """
    rows = np.flatnonzero(steps.truncated[:-1] & ~steps.terminated[:-1])
    return bool(len(rows)) and np.array_equal(steps.next_obs[rows], steps.obs[rows + 1])


def from_next_rows(given: Steps) -> Steps:
    """Take each step's outcome from the next row of `obs`, which may have one row more.

    After an episode's last step that row is a new start. A termination needs no outcome, but a
    step that was cut off does, so it is dropped.
    """
    seen, terminated, truncated = given.obs, given.terminated, given.truncated
    rows = np.arange(len(terminated))
    has_last = len(seen) > len(rows)
    known = np.append(~(terminated | truncated)[:-1], has_last)
    kept = known | terminated
    cut = truncated | ~np.append(kept[1:], False) & ~terminated
    steps = given._replace(obs=seen[rows], next_obs=seen[rows + known], truncated=cut)
    return Steps(*(column[kept] for column in steps))


def seems_shuffled(steps: Steps, spaces: Spaces) -> bool:
    """Whether no number in an observation is correlated with itself a step later.

    That is only a sign, since a few environments draw each observation afresh.
    """
    rows = np.flatnonzero(~steps.terminated)
    rows = rows[:: 1 + len(rows) // _MOST_ROWS]
    if len(rows) < _LEAST_ROWS:
        return False
    before, after = (_features(x[rows], spaces) for x in (steps.obs, steps.next_obs))
    spread = before.std(axis=0) * after.std(axis=0)
    covariance = ((before - before.mean(axis=0)) * after).mean(axis=0)
    correlation = covariance[spread > 0] / spread[spread > 0]
    return bool(len(correlation) and np.abs(correlation).max() < 5 / np.sqrt(len(rows)))


def _features(obs: np.ndarray, spaces: Spaces) -> np.ndarray:
    parts = (x.reshape(len(obs), -1) for _, x in list_parts(spaces.fields.obs.unpack(obs)))
    return np.hstack([x[:, :: 1 + x.shape[1] // _MOST_FEATURES] for x in parts], dtype=float)
