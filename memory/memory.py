"""The replay memory. Start with `add` and `sample`."""

import math
import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike

from ..common.checkpoints import KIND, MAIN, choose, read_memories
from ..common.checks import check_fits, real, whole
from ..common.state import State, check_replaceable, save_state
from . import links, serialization
from .batch import Batch, Transitions, map_columns, read_transitions
from .fields import FLOAT32_MAX, INT64, UNKNOWN, StepFields, check_errors, check_flag, check_reward
from .links import NONE, check_returns
from .parts import Part, Retention, Sampler, check_unused, checked_draw
from .retention import Fifo
from .samplers import Uniform
from .sequences import Sequences, read_sequences
from .storage import FullStorage, Storage
from .streams import NO_EPISODE, Streams
from .table import Table

_BOOKKEEPING_BYTES = 48
"""About what a slot costs beyond its observations and action."""


class Memory:
    """Up to `capacity` one-step transitions, in the environment's own units.

    `storage` is how observations are held, `sampler` what is replayed, and `retention` what is
    evicted; any three work together. `extras` names further fields, each with its space.
    `float64` keeps observations of that dtype exact, instead of storing them as float32.
    Bad input raises ValueError and changes nothing. Any thread may make any call, and any call may
    be interrupted: see `_recover`.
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
        extras: Mapping[str, Space[Any]] | None = None,
        check_links: bool = True,
        float64: bool = False,
    ) -> None:
        self.capacity = whole("capacity", capacity)
        self.observation_space, self.action_space = observation_space, action_space
        self.fields = fields = StepFields(observation_space, action_space, extras, float64)
        self.extras = dict(sorted((extras or {}).items()))
        for name, flag in (("check_links", check_links), ("float64", float64)):
            if not isinstance(flag, bool):
                raise ValueError(f"{name} must be True or False, not {flag!r}")
        self.check_links = check_links
        """Whether a step is linked to the one before only if it begins where that one ended."""
        self.storage: Storage = check_unused(storage or FullStorage(), Storage)
        self.sampler: Sampler = check_unused(sampler or Uniform(), Sampler)
        self.retention: Retention = check_unused(retention or Fifo(), Retention)
        row_bytes = self.storage.row_bytes(fields.obs)
        slot_bytes = row_bytes + self.storage.other_bytes(fields.obs) + _BOOKKEEPING_BYTES
        slot_bytes += fields.action.nbytes + (fields.extras.nbytes if fields.extras else 0)
        check_fits(f"a capacity of {self.capacity:,}", self.capacity * slot_bytes)

        self.table = Table(self.capacity, fields.action, row_bytes, fields.extras)
        self.rng = np.random.default_rng(None if seed is None else whole("seed", seed, 0, 2**128))
        for part, rng in zip(self.parts().values(), self.rng.spawn(2), strict=True):
            part.table, part.rng = self.table, rng
        self.imagined = False
        """Whether a model made the transitions. If so, they are never poured or exported."""
        self.streams = Streams()
        self.lock = threading.RLock()
        """Each call holds this lock. Hold it yourself to make several calls as one."""
        self._repair: tuple[Any, ...] | None = None
        self.clear()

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
        """Store one step, and return its id, or None if the retention rule rejected it.

        The step continues the episode of the last one in the same `stream`, unless that ended it.
        `error` is its TD error. The default is the largest now held, so that it is replayed soon.
        """
        fields = self.fields
        step = (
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
        with self.lock:
            return self._store(step)

    def _store(self, step: tuple[Any, ...]) -> int | None:
        """Find a checked step's predecessor and a slot, evicting if full, and write it there."""
        table, retention, obs, stream = self.table, self.retention, step[0], step[6]
        if self._repair is not None:
            self._recover()
        self.storage.check_room()
        previous_id, ended_on = self.streams.open.get(stream, NO_EPISODE)
        if previous_id != NONE and self.check_links and ended_on != self.fields.obs.to_bytes(obs):
            self.streams.warn_of_jump(stream)
            previous_id = NONE
        slot, arrivals, before = table.size, table.arrivals, None
        try:
            if slot == table.capacity:
                before = retention.__dict__.copy()
                if (victim := retention.victim()) is None:
                    self.streams.open.pop(stream, None)  # No link may cross the gap.
                    table.reject()
                    return None
                is_slot = type(victim) is int and 0 <= victim < slot
                slot = victim if is_slot else whole("the victim's slot", victim, 0, slot - 1)
            new_id = arrivals * table.capacity + slot
            self._repair = Memory._rewrite, slot, new_id, previous_id, step
            self._write(slot, new_id, previous_id, step)
            self._repair = None
            return new_id
        except BaseException:
            self._recover()
            if before is not None and table.arrivals == arrivals:  # Nothing was evicted after all.
                retention.__dict__.update(before)
            raise

    def _write(self, slot: int, new_id: int, previous_id: int, step: tuple[Any, ...]) -> None:
        obs, _, _, next_obs, terminated, truncated, stream, _, _ = step
        previous = self.table.write(slot, new_id, previous_id, step)
        self.storage.write(slot, previous, obs, next_obs)
        if terminated or truncated:
            self.streams.open.pop(stream, None)
        else:
            self.streams.open[stream] = new_id, self.fields.obs.to_bytes(next_obs)
        self.sampler.added(slot)
        self.retention.added(slot)

    def sample(
        self,
        batch_size: int,
        gamma: float = 0.99,
        n_step: int = 1,
        reward_clip: float | None = None,
    ) -> Batch:
        """Draw a batch, with returns of up to `n_step` rewards, each within ±`reward_clip`."""
        gamma, n_step, clip = check_returns(gamma, n_step, reward_clip)
        table, storage, unpack = self.table, self.storage, self.fields.obs.unpack
        with self._locked():
            slots, weight = checked_draw(self.sampler, self._check_count(batch_size))
            obs, action, reward, next_obs, discount, ids, steps = links.gather(
                table.records, table.action_column.bytes, storage.obs.bytes,
                storage.next_obs.bytes, table.size, slots, gamma, n_step, clip,
            )  # fmt: skip
            if (correction := self.retention.bias_weights(slots)) is not None:
                weight *= correction
            obs, next_obs = storage.decode_both(obs, next_obs)
            action = table.action.from_bytes(action)
            batch = Batch(
                unpack(obs), action, reward, unpack(next_obs), discount, weight, ids, steps
            )
            if table.extras:
                batch.extras = table.read_extras(slots)
        return batch

    def sample_sequences(
        self,
        count: int,
        length: int,
        burn_in: int = 0,
        gamma: float = 0.99,
        n_step: int = 1,
        reward_clip: float | None = None,
    ) -> Sequences:
        """Draw `count` steps, each with the `burn_in` before it and `length` from it on."""
        shape = whole("length", length), whole("burn_in", burn_in, 0)
        returns = check_returns(gamma, n_step, reward_clip)
        with self._locked():
            starts, weight = checked_draw(self.sampler, self._check_count(count))
            found, slots = read_sequences(self.table, self.storage, starts, *shape, returns)
            if (correction := self.retention.bias_weights(slots.reshape(-1))) is not None:
                found.weight[:] = correction.reshape(slots.shape)
        return found._replace(weight=found.weight * weight[:, None])

    def update_priorities(self, ids: ArrayLike, td_errors: ArrayLike) -> None:
        """Record the TD errors of a batch. Those of transitions evicted since are ignored."""
        ids, errors = check_errors(ids, td_errors)
        slots = np.empty(len(ids), INT64)
        slots.fill(NONE)
        with self._locked():
            try:
                self._repair = Memory._reprioritize, slots
                held = slots[: self.table.set_errors(ids, errors, slots)]
                self.sampler.updated(held)
                self.retention.updated(held)
                self._repair = None
            except BaseException:
                self._recover()
                raise

    def anneal(self, step: int, last_step: int | None = None) -> None:
        """Move β and the correction of retention's bias on to `step`, of `last_step` in all."""
        step = whole("step", step, 0)
        end = math.inf if last_step is None else whole("last_step", last_step, 0)
        with self._locked():
            self.sampler.anneal(step)
            self.retention.anneal(step, end)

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
            for step in steps:
                self._store(step)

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
        rows = self.fields.many(
            obs, actions, rewards, next_obs, terminated, truncated, first, None, extras
        )
        with self._locked():
            steps, resetting = self.streams.undo_autoreset(
                rows, infos, self.fields.next_obs, self.check_links
            )
            before = self.table.arrivals

            def store_the_rest() -> None:
                self.streams.resetting = resetting
                for step in steps[self.table.arrivals - before :]:
                    self._store(step)

            try:
                store_the_rest()
            except KeyboardInterrupt:
                store_the_rest()
                raise

    def end_episode(self, stream: int = 0) -> None:
        """Mark the stream's last step as truncated, if its episode is still open."""
        self._atomically(Memory._end_episode, whole("stream", stream, 0))

    def _end_episode(self, stream: int) -> None:
        last, _ = self.streams.open.get(stream, NO_EPISODE)
        if (slot := links.slot_of(self.table.records, len(self), last)) != NONE:
            self.table.truncated[slot] = True
        self.streams.open.pop(stream, None)

    def clear(self) -> None:
        """Remove all transitions. Their ids are not used again."""
        self._atomically(Memory._clear)

    def _clear(self) -> None:
        self.storage.allocate(self.fields.obs, self.table.rows, self.table.storage_start)
        self.streams.open.clear()
        self.table.clear()
        for part in self.parts().values():
            part.reset()

    def dataset(self) -> Transitions:
        """All transitions, oldest first."""
        with self._locked():
            return read_transitions(self.table, self.storage, np.argsort(self.table.ids))

    def sample_states(self, count: int) -> Any:
        """Observations, drawn uniformly whatever the sampler: starts for a model's rollouts."""
        with self._locked():
            count = self._check_count(count)
            slots = self.rng.integers(len(self), size=count)
            return self.fields.obs.unpack(self.storage.read(slots)[0])

    def sample_windows(self, count: int, length: int) -> Transitions:
        """Runs of consecutive steps of one episode, drawn uniformly: arrays of (count, length)."""
        with self._locked():
            count, length = self._check_count(count), whole("length", length)
            slots = links.draw_windows(self.table.records, len(self), count, length, self.rng)
            flat = read_transitions(self.table, self.storage, slots.reshape(-1))
        return map_columns(lambda x: x.reshape(count, length, *x.shape[1:]), flat)

    def __len__(self) -> int:
        return self.table.size

    @property
    def nbytes(self) -> int:
        """The RAM that is reserved. The system hands it over as the memory fills."""
        return sum(x.nbytes for x in (self.table, self.storage, self.sampler, self.retention))

    def parts(self) -> dict[str, Part]:
        return {"sampler": self.sampler, "retention": self.retention}

    def _check_count(self, count: int) -> int:
        count = whole("the number to sample", count)
        if self.table.size == 0:
            raise ValueError("cannot sample from an empty memory")
        return count

    # Saving and loading

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write to the folder `path`. An earlier save there stays whole until this one is."""
        with self.lock:
            check_replaceable(Path(path), KIND)
            save_state(Path(path), KIND, self.state())

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        name: str | None = None,
        *,
        storage: Storage | None = None,
        sampler: Sampler | None = None,
        retention: Retention | None = None,
    ) -> Self:
        """Open a saved memory, a checkpoint, or a run folder's newest whole checkpoint.

        `name` picks one of a run's several memories.
        No code that the files name is imported, so pass a new instance of any part of your own.
        """

        def read(found: dict[str, State]) -> Any:
            state = choose(found, name or MAIN, Path(path))
            memory = cls(
                state["capacity"],
                **serialization.read_spaces(state),
                storage=serialization.build_part(state["storage"], Storage, storage),
                sampler=serialization.build_part(state["sampler"], Sampler, sampler),
                retention=serialization.build_part(state["retention"], Retention, retention),
            )
            memory.restore(state)
            return memory

        return cast(Self, read_memories(Path(path), read))

    def state(self) -> State:
        """The arrays in the result are views, so hold `lock` until they are written."""
        with self._locked():
            return serialization.describe(self)

    def restore(self, state: State) -> None:
        """Take on a saved state of the same capacity and parts. If that fails, end up empty."""
        serialization.check_layout(self.fields, state)
        with self.lock:
            self.clear()
            try:
                serialization.restore(self, state)
            except BaseException:
                self.clear()
                raise

    def __getstate__(self) -> dict[str, Any]:
        with self._locked():
            return {name: value for name, value in vars(self).items() if name != "lock"}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, lock=threading.RLock())

    # Surviving Ctrl-C

    def _recover(self) -> None:
        """Make the memory whole after an exception cut a change short.

        While a change is under way, `_repair` holds a method and its arguments. That call finishes
        the change from any point, and is safe to repeat. Compiled kernels cannot be interrupted.
        """
        with self.lock:
            if self._repair is not None:
                repair, *arguments = self._repair
                try:
                    repair(self, *arguments)
                except MemoryError:
                    raise
                except Exception:  # A fault in a user's hook must not lock the transitions away.
                    self._repair = None
                    raise
                self._repair = None

    def _rewrite(self, *arguments: Any) -> None:
        self.storage.recover()
        self._write(*arguments)

    def _reprioritize(self, slots: np.ndarray) -> None:
        if len(slots := slots[slots != NONE]):
            self.sampler.updated(slots)
            self.retention.updated(slots)

    def _locked(self) -> threading.RLock:
        """The lock, once any repair that a second interrupt left undone has been made."""
        if self._repair is not None:
            self._recover()
        return self.lock

    def _atomically(self, change: Callable[..., None], *arguments: Any) -> None:
        """Make a change that is safe to repeat, and so is its own repair."""
        with self._locked():
            try:
                self._repair = change, *arguments
                change(self, *arguments)
                self._repair = None
            except BaseException:
                self._recover()
                raise
