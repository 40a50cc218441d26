"""The form in which data is exchanged: episode after episode, in the environment's own units."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from ...common.nested import list_parts, part_at, part_name
from ...memory import Transitions
from ...memory.fields import StepFields
from ...memory.links import NONE


class Steps(NamedTuple):
    """Each episode's last step is terminated or truncated.

    Every column is one array: nested observations and the extras are packed, as a memory does it.
    """

    obs: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_obs: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    extras: np.ndarray

    def episodes(self) -> list["Steps"]:
        ends = [0, *np.flatnonzero(self.terminated | self.truncated) + 1]
        return [Steps(*(column[start:end] for column in self)) for start, end in pairwise(ends)]

    def cut_at_jumps(self) -> "Steps":
        """Truncated wherever the next row does not go on from where a step led."""
        differs = (self.next_obs[:-1] != self.obs[1:]).any(axis=tuple(range(1, self.obs.ndim)))
        return self._replace(truncated=self.truncated | np.append(differs, True) & ~self.terminated)


class Spaces:
    """What the columns of `Steps` mean."""

    def __init__(
        self, observation: Any, action: Any, extras: dict[str, Any], optional: Sequence[str] = ()
    ) -> None:
        """The `optional` extras are all ones where a file has none that can be relied on."""
        self.optional = optional
        self.observation, self.action, self.extras = observation, action, extras
        self.fields = StepFields(observation, action, extras)
        self.has_floats = any(part.dtype.kind == "f" for part in self.fields.obs.parts)

    def pack_extras(self, extras: dict[str, Any], count: int) -> np.ndarray:
        ones = {name: np.ones((count, *self.extras[name].shape)) for name in self.optional}
        field, extras = self.fields.extras, ones | extras
        return field.many(extras, (count,)) if field else np.empty((count, 0), np.uint8)

    def unpack_extras(self, steps: Steps) -> dict[str, Any]:
        return self.fields.extras.unpack(steps.extras) if self.fields.extras else {}

    def check_units(self, steps: Steps, say: Callable[[str], object]) -> None:
        """Values out of range are a sign of other units, which no shape would show."""
        obs = self.fields.obs.unpack(steps.obs)
        for route, space in list_parts(self.observation):
            # Only a note, because many environments overstep their own bounds.
            if (values := part_at(obs, route)).dtype.kind == "f":
                strays = (values < np.float32(space.low)) | (values > np.float32(space.high))
                if (share := strays.reshape(len(strays), -1).any(axis=1).mean()) > 0.05:
                    name = part_name("observations", route)
                    say(f"Note: {share:.0%} of the {name} are outside {space}. Other units?")
        if isinstance(self.action, Box):
            low, high = self.action.low.astype(float), self.action.high.astype(float)
            slack = 1e-3 * (high - low) + 1e-6
            if (outside := (steps.action < low - slack) | (steps.action > high + slack)).any():
                raise ValueError(
                    f"the action {steps.action[outside][0]:g} is outside {self.action}. "
                    "Save actions as the environment executed them"
                )


def by_episode(data: Transitions, spaces: Spaces) -> Steps:
    """`data`, which is oldest first, with each unbroken run of steps brought together."""
    linked = np.flatnonzero(data.next_ids != NONE)
    first = np.arange(count := len(data.ids))
    for row, following in zip(
        linked, np.searchsorted(data.ids, data.next_ids[linked]), strict=True
    ):
        first[following] = first[row]
    cut = data.truncated | (data.next_ids == NONE) & ~data.terminated
    obs, next_obs = (spaces.fields.obs.many(x, (count,)) for x in (data.obs, data.next_obs))
    extras, order = spaces.pack_extras(data.extras, count), np.argsort(first, kind="stable")
    columns = obs, data.action, data.reward, next_obs, data.terminated, cut, extras
    return Steps(*(column[order] for column in columns)).cut_at_jumps()
