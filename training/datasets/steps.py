"""Transitions as they are exchanged with other tools: episode by episode, in raw units.

Action masks travel as `info["action_mask"]`, which describes a step's next observation.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, MultiBinary

from ...common.nested import list_parts, map_parts, part_at, part_name
from ...memory import Memory, Transitions
from ...memory.fields import StepFields
from ...memory.links import NONE
from ...memory.table import pieces
from ..envs.masks import KEY
from ..envs.observation_format import ObservationFormat
from .logged_spaces import HAIR, one_frame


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

    @property
    def done(self) -> np.ndarray:
        return np.asarray(self.terminated | self.truncated)

    def take(self, rows: Any) -> "Steps":
        return Steps(*(column[rows] for column in self))

    def episodes(self) -> list["Steps"]:
        ends = [0, *np.flatnonzero(self.done) + 1]
        return [self.take(slice(start, end)) for start, end in pairwise(ends)]

    def cut_at_jumps(self) -> "Steps":
        """Truncate wherever the next row does not start from a step's next observation."""
        jumps = np.append(differs(self.next_obs[:-1], self.obs[1:]), True)
        return self._replace(truncated=self.truncated | jumps & ~self.terminated)


class Spaces:
    """What the columns of `Steps` mean."""

    def __init__(
        self,
        observation: Any,
        action: Any,
        extras: dict[str, Any],
        optional: Sequence[str] = (),
        float64: bool = False,
    ) -> None:
        """The `optional` extras are all ones where a file has none that can be relied on."""
        self.optional = optional
        self.observation, self.action, self.extras = observation, action, extras
        self.fields = StepFields(observation, action, extras, float64)

    def pack_extras(self, extras: dict[str, Any], count: int) -> np.ndarray:
        ones = {name: np.ones((count, *self.extras[name].shape)) for name in self.optional}
        field, extras = self.fields.extras, ones | extras
        return field.many(extras, (count,)) if field else np.empty((count, 0), np.uint8)

    def unpack_extras(self, steps: Steps) -> dict[str, Any]:
        return self.fields.extras.unpack(steps.extras) if self.fields.extras else {}

    def check_units(self, steps: Steps, say: Callable[[str], object]) -> None:
        """Values out of range are a sign of other units. Actions just outside it are clipped."""
        obs = self.fields.obs.unpack(steps.obs)
        for route, space in list_parts(self.observation):
            # Only a note, because many environments overstep their own bounds.
            if (values := part_at(obs, route)).dtype.kind == "f":
                values, low, high = (x.astype(np.float32) for x in (values, space.low, space.high))
                strays = (values < low) | (values > high)
                if (share := strays.reshape(len(strays), -1).any(axis=1).mean()) > 0.05:
                    name = part_name("observations", route)
                    say(f"Note: {share:.0%} of the {name} are outside {space}. Other units?")
        if isinstance(self.action, Box):
            low, high = self.action.low.astype(float), self.action.high.astype(float)
            slack = HAIR * (high - low) + 1e-6
            if (outside := (steps.action < low - slack) | (steps.action > high + slack)).any():
                raise ValueError(
                    f"the action {steps.action[outside][0]:g} is outside {self.action}. "
                    "Save actions as the environment executed them"
                )
            steps.action[:] = np.clip(steps.action, self.action.low, self.action.high)


def differs(a: np.ndarray, b: Any) -> np.ndarray:
    """Whether each row of `a` differs from that of `b`."""
    return np.asarray((a != b).any(axis=tuple(range(1, a.ndim))))


def by_episode(data: Transitions, spaces: Spaces) -> Steps:
    """Regroup a buffer's transitions, which are oldest first, into episodes and their pieces."""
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
    return Steps(*columns).take(order).cut_at_jumps()


def file_spaces(form: ObservationFormat, like: Memory, single_frames: bool = False) -> Spaces:
    """The spaces of a dataset, which has raw observations and may lack the masks."""
    apart = form.mask_size and not form.reads_own_mask
    masks = {KEY: MultiBinary(form.mask_size)} if apart else {}
    observation = one_frame(form.raw_space) if single_frames else form.raw_space
    return Spaces(
        observation, like.action_space, like.extras | masks, [*masks], like.fields.float64
    )


def split_masks(steps: Steps, stored: Spaces, form: ObservationFormat, in_file: Spaces) -> Steps:
    """Convert stored steps to raw observations, with any masks among the extras."""
    count, packed = len(steps.reward), []
    for column in (steps.obs, steps.next_obs):
        raw, masks = form.split(stored.fields.obs.unpack(column))
        packed.append(in_file.fields.obs.many(raw, (count,)))
    extras = stored.unpack_extras(steps) | dict.fromkeys(in_file.optional, masks)
    return steps._replace(
        obs=packed[0], next_obs=packed[1], extras=in_file.pack_extras(extras, count)
    )


def stack_frames(steps: Steps, single: Spaces, stacked: Spaces, count: int) -> Steps:
    """Apply `env.stack`. As in an environment, a first observation stands in for those before."""
    rows = np.arange(len(steps.reward))
    is_first = np.append(True, steps.done[:-1])
    if 2 * (is_first & steps.truncated).sum() > len(rows):
        raise ValueError("env.stack needs steps that follow each other, but most of these do not")
    first = np.maximum.accumulate(rows * is_first)
    obs = steps.obs[np.maximum(rows[:, None] + np.arange(1 - count, 1), first[:, None])]
    next_obs = np.concatenate([obs[:, 1:], steps.next_obs[:, None]], axis=1)
    obs, next_obs = (
        stacked.fields.obs.many(single.fields.obs.unpack(x), rows.shape) for x in (obs, next_obs)
    )
    return steps._replace(obs=obs, next_obs=next_obs)


def add_steps(steps: Steps, in_file: Spaces, form: ObservationFormat, memory: Memory) -> None:
    """Store steps. Each takes its mask from the step before, and an episode's first has none."""
    extras, before, after = in_file.unpack_extras(steps), None, None
    if in_file.optional:
        after = extras.pop(KEY)
        is_first = np.append(True, steps.done[:-1])
        before = np.where(is_first[:, None], 1, np.roll(after, 1, axis=0))
    unpack, ends = in_file.fields.obs.unpack, (steps.terminated, steps.truncated)
    obs, next_obs = form.join(unpack(steps.obs), before), form.join(unpack(steps.next_obs), after)
    columns = obs, steps.action, steps.reward, next_obs, *ends, extras
    for piece in pieces(len(steps.reward), 2 * memory.fields.obs.nbytes + 256):
        *some, their_extras = map_parts(itemgetter(piece), columns)
        memory.extend(*some, extras=their_extras)  # type: ignore[misc]
