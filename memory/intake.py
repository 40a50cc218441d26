"""How steps get into a memory: checked, linked to their episode, and given a slot."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common.checks import real, whole
from . import links
from .fields import FLOAT32_MAX, UNKNOWN, StepFields, check_flag, check_reward
from .links import NONE
from .parts import Retention, Sampler
from .storage import Storage
from .streams import Streams, final_observations
from .table import Table

_NO_EPISODE = NONE, b""


class Intake:
    """The half of `Memory` that collects. `Memory` sets these attributes."""

    fields: StepFields
    table: Table
    storage: Storage
    sampler: Sampler
    retention: Retention
    streams: Streams
    check_links: bool
    lock: threading.RLock

    def add(
        self,
        obs: Any,
        action: ArrayLike,
        reward: Any,
        next_obs: Any,
        terminated: Any,
        truncated: Any,
        stream: int = 0,
        error: float | None = None,
        extras: Mapping[str, Any] | None = None,
    ) -> int | None:
        """Store one step, and return its id, or None if the retention rule turned it away.

        It continues the episode of the last step in the same `stream`, unless that one ended it.
        `error` is its TD error; without one it gets the largest now held, to be replayed soon.
        """
        fields = self.fields
        with self.lock:
            return self._store(
                fields.obs.one(obs),
                fields.action.one(action),
                check_reward(reward),
                fields.next_obs.one(next_obs),
                terminated if type(terminated) is bool else check_flag("terminated", terminated),
                truncated if type(truncated) is bool else check_flag("truncated", truncated),
                stream if type(stream) is int and stream == 0 else whole("stream", stream, 0),
                UNKNOWN if error is None else abs(real("error", error, -FLOAT32_MAX, FLOAT32_MAX)),
                fields.one_extras(extras) if fields.extras or extras is not None else None,
            )

    def extend(
        self,
        obs: Any,
        action: ArrayLike,
        reward: ArrayLike,
        next_obs: Any,
        terminated: ArrayLike,
        truncated: ArrayLike,
        stream: ArrayLike = 0,
        error: ArrayLike | None = None,
        extras: Mapping[str, Any] | None = None,
    ) -> None:
        """Check all of these steps, then `add` them in order. `stream` is one, or one a step."""
        steps = self.fields.many(
            obs, action, reward, next_obs, terminated, truncated, stream, error, extras
        )
        with self.lock:
            for step in steps.rows():
                self._store(*step)

    def add_vector(
        self,
        obs: Any,
        actions: ArrayLike,
        next_obs: Any,
        rewards: ArrayLike,
        terminated: ArrayLike,
        truncated: ArrayLike,
        infos: Mapping[str, Any],
        *,
        stream: int = 0,
        extras: Mapping[str, Any] | None = None,
    ) -> None:
        """Store a vector environment's step: `add_vector(obs, actions, *envs.step(actions))`.

        Environment i is the stream `stream + i`. A step that only resets an environment is left
        out, and an episode that was reset within its last step gets its true last observation.
        """
        first = whole("stream", stream, 0)
        steps = self.fields.many(
            obs, actions, rewards, next_obs, terminated, truncated, first, None, extras
        )
        ended = np.logical_or(steps.terminated, steps.truncated)
        finals = final_observations(infos, ended, self.fields.next_obs)
        with self.lock:
            for i, (start, action, reward, end, *flags, _, error, more) in enumerate(steps.rows()):
                resets = self.streams.is_reset(first + i, start, reward, self.check_links)
                if resets and not ended[i]:
                    continue
                end = finals.get(i, end)
                self._store(start, action, reward, end, flags[0], flags[1], first + i, error, more)
                if ended[i] and i not in finals:
                    self.streams.expect_reset(first + i, end)

    def end_episode(self, stream: int = 0) -> None:
        """Mark the stream's last step as truncated, if its episode is still open."""
        with self.lock:
            last, _ = self.streams.open.pop(whole("stream", stream, 0), _NO_EPISODE)
            slot = links.slot_of(self.table.records, self.table.size, last)
            if slot != NONE:
                self.table.truncated[slot] = True

    def _store(
        self,
        obs: Any,
        action: Any,
        reward: float,
        next_obs: Any,
        terminated: bool,
        truncated: bool,
        stream: int,
        error: float,
        extras: np.ndarray | None,
    ) -> int | None:
        table, storage, streams = self.table, self.storage, self.streams
        storage.check_room()
        last, ended_on = streams.open.get(stream, _NO_EPISODE)
        if last != NONE and self.check_links and ended_on != storage.field.to_bytes(obs):
            streams.warn_of_jump(stream)
            last = NONE
        slot = table.size
        if slot == table.capacity:
            victim = self.retention.victim()
            if victim is None:
                streams.open.pop(stream, None)  # Its successor must not be linked across the gap.
                table.turn_away()
                return None
            slot = whole("the retention rule's victim", victim, 0, slot - 1)
        new_id, previous = table.write(slot, last, action, reward, terminated, truncated, error)
        if extras is not None:
            table.extras_column.bytes[slot] = extras
        storage.write(slot, previous, obs, next_obs)
        if terminated or truncated:
            streams.open.pop(stream, None)
        else:
            streams.open[stream] = new_id, storage.field.to_bytes(next_obs)
        self.sampler.added(slot)
        self.retention.added(slot)
        return new_id
