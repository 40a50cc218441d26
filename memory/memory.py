"""The replay memory."""

import math
import os
from pathlib import Path
from typing import Any, Self

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike

from ..common.checks import check_fits, real, whole
from ..common.spaces import build_space, describe_space
from ..common.state import State
from ..common.state_folder import check_replaceable, read_arrays, save_state
from . import links
from .batch import Batch, Transitions, read_transitions
from .field import (
    ERROR,
    FLOAT32_MAX,
    STREAM,
    TD_ERRORS,
    Field,
    check_flag,
    check_ids,
    check_outcomes,
    check_reward,
)
from .links import NONE
from .parts import Part, Retention, Sampler, check_unused, checked_draw
from .retention.fifo import Fifo
from .samplers.uniform import Uniform
from .saving import finding, rebuilding
from .storage.base import Storage
from .storage.full import FullStorage
from .table import UNKNOWN, Table

_BOOKKEEPING_BYTES = 48
"""About what a slot costs beyond its observations and action."""


class Memory:
    """Up to `capacity` one-step transitions, in the environment's own units.

    `storage` is how observations are held, `sampler` what is replayed, and `retention` what is
    forgotten; any three work together. A call that raises ValueError has changed nothing.
    """

    def __init__(
        self,
        capacity: int,
        observation_space: Space[Any],
        action_space: Space[Any],
        seed: int | None = None,
        *,
        storage: Storage | None = None,
        sampler: Sampler | None = None,
        retention: Retention | None = None,
    ) -> None:
        self.capacity = whole("capacity", capacity)
        self.observation_space, self.action_space = observation_space, action_space
        self._obs, self._action = Field("obs", observation_space), Field("action", action_space)
        self._next_obs = Field("next_obs", observation_space)
        self.storage: Storage = check_unused(storage or FullStorage(), Storage)
        self.sampler: Sampler = check_unused(sampler or Uniform(), Sampler)
        self.retention: Retention = check_unused(retention or Fifo(), Retention)
        row_bytes = self.storage.row_bytes(self._obs)
        slot_bytes = row_bytes + self.storage.other_bytes(self._obs)
        slot_bytes += self._action.nbytes + _BOOKKEEPING_BYTES
        check_fits(f"a capacity of {self.capacity:,}", self.capacity * slot_bytes)

        self.table = Table(self.capacity, self._action, row_bytes)
        self.rng = np.random.default_rng(None if seed is None else whole("seed", seed, 0, 2**128))
        for part, rng in zip(self._parts().values(), self.rng.spawn(2), strict=True):
            part.table, part.rng = self.table, rng
        self.imagined = False
        """Set it where a model made the transitions, so that they are never poured or exported."""
        self._open: dict[int, int] = {}
        """For each stream in mid-episode, the id of its last transition."""
        self.storage.allocate(self._obs, self.table.rows, self.table.storage_start)
        self.clear()

    def __len__(self) -> int:
        return self.table.size

    @property
    def nbytes(self) -> int:
        """The RAM that is reserved. The system hands it over as the memory fills."""
        return sum(x.nbytes for x in (self.table, self.storage, self.sampler, self.retention))

    def add(
        self,
        obs: ArrayLike,
        action: ArrayLike,
        reward: Any,
        next_obs: ArrayLike,
        terminated: Any,
        truncated: Any,
        stream: int = 0,
        error: float | None = None,
    ) -> int | None:
        """Store one step, and return its id, or None if the retention rule turned it away.

        It continues the episode of the last step in the same `stream`, unless that one ended it.
        `error` is its TD error; without one it gets the largest now held, to be replayed soon.
        """
        return self._store(
            self._obs.one(obs),
            self._action.one(action),
            check_reward(reward),
            self._next_obs.one(next_obs),
            terminated if type(terminated) is bool else check_flag("terminated", terminated),
            truncated if type(truncated) is bool else check_flag("truncated", truncated),
            stream if type(stream) is int and stream == 0 else whole("stream", stream, 0),
            UNKNOWN if error is None else abs(real("error", error, -FLOAT32_MAX, FLOAT32_MAX)),
        )

    def extend(
        self,
        obs: ArrayLike,
        action: ArrayLike,
        reward: ArrayLike,
        next_obs: ArrayLike,
        terminated: ArrayLike,
        truncated: ArrayLike,
        stream: ArrayLike = 0,
        error: ArrayLike | None = None,
    ) -> None:
        """Check all of these steps, then `add` them in order. `stream` is one, or one a step."""
        rewards, ends, cuts = check_outcomes(reward, terminated, truncated)
        count = len(rewards)
        streams = np.full(count, stream) if np.isscalar(stream) else stream
        errors = np.full(count, UNKNOWN) if error is None else abs(ERROR.many(error, (count,)))
        for step in zip(
            self._obs.many(obs, (count,)),
            self._action.many(action, (count,)),
            rewards.tolist(),
            self._next_obs.many(next_obs, (count,)),
            ends.tolist(),
            cuts.tolist(),
            STREAM.many(streams, (count,)).tolist(),
            errors.tolist(),
            strict=True,
        ):
            self._store(*step)

    def end_episode(self, stream: int = 0) -> None:
        """Mark the stream's last step as truncated, if its episode is still open."""
        last = self._open.pop(whole("stream", stream, 0), NONE)
        slot = links.slot_of(self.table.records, len(self), last)
        if slot != NONE:
            self.table.truncated[slot] = True

    def sample(
        self,
        batch_size: int,
        gamma: float = 0.99,
        n_step: int = 1,
        reward_clip: float | None = None,
    ) -> Batch:
        """Draw a batch, with returns of up to `n_step` rewards, each within ±`reward_clip`."""
        gamma, n_step = real("gamma", gamma, 0, 1), whole("n_step", n_step)
        clip = math.inf if reward_clip is None else real("reward_clip", reward_clip, 0)
        slots, weight = checked_draw(self.sampler, self._count(batch_size))
        table, storage = self.table, self.storage
        obs, action, reward, next_obs, discount, ids, steps = links.gather(
            table.records, table.action_column.bytes, storage.obs.bytes, storage.next_obs.bytes,
            table.size, slots, gamma, n_step, clip,
        )  # fmt: skip
        return Batch(
            storage.decode(obs), self._action.from_bytes(action), reward, storage.decode(next_obs),
            discount, weight, ids, steps,
        )  # fmt: skip

    def update_priorities(self, ids: ArrayLike, td_errors: ArrayLike) -> None:
        """Record the TD errors of a batch. Those of transitions since forgotten are dropped."""
        ids, errors = check_ids(ids), np.asarray(td_errors)
        if errors.dtype != np.float32 or errors.shape != ids.shape:
            errors = TD_ERRORS.many(errors, ids.shape)
        slots = self.table.report(ids, errors)
        self.sampler.updated(slots)
        self.retention.updated(slots)

    def anneal(self, step: int) -> None:
        """Tell the sampler how many environment steps have passed, for its schedule of β."""
        self.sampler.anneal(whole("step", step, 0))

    def dataset(self) -> Transitions:
        """All that is held, oldest first."""
        return read_transitions(self.table, self.storage, np.argsort(self.table.ids))

    def sample_states(self, count: int) -> np.ndarray:
        """Observations, drawn uniformly whatever the sampler: starts for a model's rollouts."""
        count = self._count(count)
        slots = self.rng.integers(len(self), size=count)
        return self.storage.read(slots)[0]

    def sample_windows(self, count: int, length: int) -> Transitions:
        """Runs of consecutive steps of one episode, drawn uniformly: arrays of (count, length)."""
        count, length = self._count(count), whole("length", length)
        before = self.rng.bit_generator.state
        try:
            slots = links.draw_windows(self.table.records, len(self), count, length, self.rng)
        except ValueError:
            self.rng.bit_generator.state = before
            raise
        flat = read_transitions(self.table, self.storage, slots.reshape(-1))
        return Transitions(*(x.reshape(count, length, *x.shape[1:]) for x in flat))

    def clear(self) -> None:
        """Forget everything. Ids that were handed out stay dead."""
        if len(self):
            self.storage.allocate(self._obs, self.table.rows, self.table.storage_start)
        self._open.clear()
        self.table.clear()
        for part in self._parts().values():
            part.reset()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write to the folder `path`. An earlier save there stays whole until this one is."""
        check_replaceable(Path(path), finding.KIND)
        save_state(Path(path), finding.KIND, self.state())

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        name: str | None = None,
        *,
        sampler: Sampler | None = None,
        retention: Retention | None = None,
    ) -> Self:
        """Open a saved memory, a checkpoint, or a run folder's newest whole checkpoint.

        `name` picks one of a run's several memories.
        No code that the files name is imported, so pass a new instance of any part of your own.
        """

        def read(found: dict[str, State]) -> Any:
            state = finding.choose(found, name or finding.MAIN, Path(path))
            memory = cls(
                state["capacity"],
                build_space(state["observation_space"]),
                build_space(state["action_space"]),
                storage=rebuilding.build_part(state["storage"], Storage, None),
                sampler=rebuilding.build_part(state["sampler"], Sampler, sampler),
                retention=rebuilding.build_part(state["retention"], Retention, retention),
            )
            memory.restore(state)
            return memory

        memory: Self = finding.read_memories(Path(path), read)
        return memory

    def state(self) -> State:
        state = {
            "capacity": self.capacity,
            "imagined": self.imagined,
            "observation_space": describe_space(self.observation_space),
            "action_space": describe_space(self.action_space),
            "rng": self.rng.bit_generator.state,
            "open": sorted(self._open.items()),
            "table": self.table.state(),
            "storage": rebuilding.describe_part(self.storage, self.storage.state(len(self))),
        }
        for name, part in self._parts().items():
            rng = part.rng.bit_generator.state
            state[name] = {**rebuilding.describe_part(part, part.state()), "rng": rng}
        return state

    def restore(self, state: State) -> None:
        """Become the memory whose saved state this is. It had the same capacity and parts."""
        self.clear()
        self.rng.bit_generator.state, self.imagined = state["rng"], bool(state["imagined"])
        self._open = {whole("stream", s, 0): whole("id", last, 0) for s, last in state["open"]}
        self.table.restore(state["table"])
        self.storage.restore(state["storage"]["state"], len(self))
        for name, part in self._parts().items():
            part.rng.bit_generator.state = state[name]["rng"]
            part.restore(read_arrays(state[name]["state"]))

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
    ) -> int | None:
        table = self.table
        slot = table.size
        if slot == self.capacity:
            victim = self.retention.victim()
            if victim is None:
                self._open.pop(stream, NONE)  # Its successor must not be linked across the gap.
                table.turn_away()
                return None
            slot = whole("the retention rule's victim", victim, 0, slot - 1)
        new_id, previous = table.write(
            slot, self._open.pop(stream, NONE), action, reward, terminated, truncated, error
        )
        self.storage.write(slot, previous, obs, next_obs)
        if not (terminated or truncated):
            self._open[stream] = new_id
        self.sampler.added(slot)
        self.retention.added(slot)
        return new_id

    def _count(self, count: int) -> int:
        count = whole("the number to sample", count)
        if self.table.size == 0:
            raise ValueError("cannot sample from an empty memory")
        return count

    def _parts(self) -> dict[str, Part]:
        return {"sampler": self.sampler, "retention": self.retention}
