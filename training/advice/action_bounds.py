"""Finding actions whose declared bounds are far wider than what the environment obeys.

Nearly every action then saturates, and the agent learns only to switch between two extremes.
"""

from collections.abc import Iterator

import numpy as np

from ...agents import Policy
from ...memory import Memory
from ...memory.batch import read_transitions

_ROWS, _MOST_COLUMNS = 1000, 200
_WIDTHS = 0.1, 0.03, 0.01, 0.003, 0.001
"""The shares of an action's range that are tried as the part that has an effect."""


def wide_bounds(policy: Policy, memory: Memory) -> Iterator[tuple[str, str]]:
    """Warn if an action predicts the change of a reading far better once it is clipped."""
    if policy.encode.images or len(memory) < _ROWS:
        return
    steps = read_transitions(memory.table, memory.storage, np.arange(_ROWS))
    before, after = policy.encode(steps.obs), policy.encode(steps.next_obs)
    given = np.column_stack([np.ones(_ROWS), before, steps.action.reshape(_ROWS, -1)])
    if given.shape[1] > _MOST_COLUMNS:
        return
    changes = np.subtract(after, before, dtype=float)
    usual = _unexplained(given, changes)
    readable = usual > 1e-6 * np.square(changes).sum(axis=0) + 1e-9
    ends = policy.scale.to_env(np.outer([-1, 1], np.ones(policy.scale.size))).reshape(2, -1)
    for at, (low, high) in enumerate(ends.T.astype(float)):
        action, rest = given[:, at - policy.scale.size], np.clip(0, low, high)
        clipped = [action.clip(rest - x, rest + x) for x in np.multiply(_WIDTHS, (high - low) / 2)]
        left = np.array([_unexplained(np.column_stack([given, x]), changes) for x in clipped])
        if (left[:, readable] < usual[readable] / 2).any():
            which = "the action" if policy.scale.size == 1 else f"action {at}"
            words = (
                f"the bounds of {which} are {low:g} and {high:g}, but its effect stops growing "
                f"within a tenth of that range, near {rest:g}. Give the action space the bounds "
                "that the environment obeys, or the agent will only switch between two extremes"
            )
            yield "bounds", words
            return


def _unexplained(given: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """The squared error of a linear fit, for each reading."""
    return np.asarray(
        np.square(changes - given @ np.linalg.lstsq(given, changes, None)[0]).sum(axis=0)
    )
