"""The form in which data is exchanged: episode after episode, in the environment's own units."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from ....memory import Transitions
from ....memory.toolkit import NONE


class Steps(NamedTuple):
    """The arguments of `Memory.extend`. Each episode's last step is terminated or truncated."""

    obs: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_obs: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray

    def episodes(self) -> list["Steps"]:
        ends = [0, *np.flatnonzero(self.terminated | self.truncated) + 1]
        return [Steps(*(column[start:end] for column in self)) for start, end in pairwise(ends)]

    def cut_at_jumps(self) -> "Steps":
        """Truncated wherever the next row does not go on from where a step led."""
        differs = (self.next_obs[:-1] != self.obs[1:]).any(axis=tuple(range(1, self.obs.ndim)))
        return self._replace(truncated=self.truncated | np.append(differs, True) & ~self.terminated)

    def check_units(self, obs_space: Any, action_space: Any, say: Callable[[str], object]) -> None:
        """Values out of range are a sign of other units, which no shape would show."""
        # Only a warning, because many environments overstep their own bounds.
        if isinstance(obs_space, Box) and self.obs.dtype.kind == "f":
            strays = (self.obs < np.float32(obs_space.low)) | (
                self.obs > np.float32(obs_space.high)
            )
            if (share := strays.reshape(len(strays), -1).any(axis=1).mean()) > 0.05:
                say(f"Note: {share:.0%} of the observations are outside {obs_space}. Other units?")
        if isinstance(action_space, Box):
            low, high = action_space.low.astype(float), action_space.high.astype(float)
            slack = 1e-3 * (high - low) + 1e-6
            if (outside := (self.action < low - slack) | (self.action > high + slack)).any():
                raise ValueError(
                    f"the action {self.action[outside][0]:g} is outside {action_space}. "
                    "Save actions as the environment executed them"
                )


def by_episode(data: Transitions) -> Steps:
    """`data`, which is oldest first, with each unbroken run of steps brought together."""
    linked = np.flatnonzero(data.next_ids != NONE)
    first = np.arange(len(data.ids))
    for row, following in zip(
        linked, np.searchsorted(data.ids, data.next_ids[linked]), strict=True
    ):
        first[following] = first[row]
    broken = (data.next_ids == NONE) & ~data.terminated
    data, order = data._replace(truncated=data.truncated | broken), np.argsort(first, kind="stable")
    return Steps(*(column[order] for column in data[:6])).cut_at_jumps()
