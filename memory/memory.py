"""The replay memory."""

import math
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike

from ..common import checkpoints
from ..common.checks import check_fits, real, whole
from ..common.state import State, check_replaceable, save_state
from . import contents, links, saving
from .batch import Batch, Transitions, map_columns, read_transitions
from .fields import TD_ERRORS, StepFields, as_array, check_ids
from .intake import Intake
from .parts import Part, Retention, Sampler, check_unused, checked_draw
from .retention import Fifo
from .samplers import Uniform
from .storage import FullStorage, Storage
from .streams import Streams
from .table import Table

_BOOKKEEPING_BYTES = 48
"""About what a slot costs beyond its observations and action."""


class Memory(Intake):
    """Up to `capacity` one-step transitions, in the environment's own units.

    `storage` is how observations are held, `sampler` what is replayed, and `retention` what is
    forgotten; any three work together. `extras` names further fields, each with its space.
    A call that raises ValueError has changed nothing. Any thread may make any call.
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
    ) -> None:
        self.capacity = whole("capacity", capacity)
        self.observation_space, self.action_space = observation_space, action_space
        self.fields = fields = StepFields(observation_space, action_space, extras)
        self.extras = dict(sorted((extras or {}).items()))
        if not isinstance(check_links, bool):
            raise ValueError(f"check_links must be True or False, not {check_links!r}")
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
        """Set it where a model made the transitions, so that they are never poured or exported."""
        self.streams = Streams()
        self.lock = threading.RLock()
        """Each call holds it. Hold it yourself to make several calls as one."""
        self.storage.allocate(fields.obs, self.table.rows, self.table.storage_start)
        self.clear()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "lock"}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, lock=threading.RLock())

    def __len__(self) -> int:
        return self.table.size

    @property
    def nbytes(self) -> int:
        """The RAM that is reserved. The system hands it over as the memory fills."""
        return sum(x.nbytes for x in (self.table, self.storage, self.sampler, self.retention))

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
        table, storage, unpack = self.table, self.storage, self.fields.obs.unpack
        with self.lock:
            slots, weight = checked_draw(self.sampler, self._count(batch_size))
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

    def update_priorities(self, ids: ArrayLike, td_errors: ArrayLike) -> None:
        """Record the TD errors of a batch. Those of transitions since forgotten are dropped."""
        ids, errors = check_ids(ids), as_array("td_errors", td_errors)
        if errors.dtype != np.float32 or errors.shape != ids.shape:
            errors = TD_ERRORS.many(errors, ids.shape)
        with self.lock:
            slots = self.table.report(ids, errors)
            self.sampler.updated(slots)
            self.retention.updated(slots)

    def anneal(self, step: int) -> None:
        """Tell the sampler how many environment steps have passed, for its schedule of β."""
        with self.lock:
            self.sampler.anneal(whole("step", step, 0))

    def dataset(self) -> Transitions:
        """All that is held, oldest first."""
        with self.lock:
            return read_transitions(self.table, self.storage, np.argsort(self.table.ids))

    def sample_states(self, count: int) -> Any:
        """Observations, drawn uniformly whatever the sampler: starts for a model's rollouts."""
        with self.lock:
            count = self._count(count)
            slots = self.rng.integers(len(self), size=count)
            return self.fields.obs.unpack(self.storage.read(slots)[0])

    def sample_windows(self, count: int, length: int) -> Transitions:
        """Runs of consecutive steps of one episode, drawn uniformly: arrays of (count, length)."""
        with self.lock:
            count, length = self._count(count), whole("length", length)
            before = self.rng.bit_generator.state
            try:
                slots = links.draw_windows(self.table.records, len(self), count, length, self.rng)
            except ValueError:
                self.rng.bit_generator.state = before
                raise
            flat = read_transitions(self.table, self.storage, slots.reshape(-1))
        return map_columns(lambda x: x.reshape(count, length, *x.shape[1:]), flat)

    def clear(self) -> None:
        """Forget everything. Ids that were handed out stay dead."""
        with self.lock:
            if len(self):
                self.storage.allocate(self.fields.obs, self.table.rows, self.table.storage_start)
            self.streams.open.clear()
            self.table.clear()
            for part in self.parts().values():
                part.reset()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write to the folder `path`. An earlier save there stays whole until this one is."""
        with self.lock:
            check_replaceable(Path(path), checkpoints.KIND)
            save_state(Path(path), checkpoints.KIND, self.state())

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
            state = checkpoints.choose(found, name or checkpoints.MAIN, Path(path))
            memory = cls(
                state["capacity"],
                **saving.read_spaces(state),
                storage=saving.build_part(state["storage"], Storage, storage),
                sampler=saving.build_part(state["sampler"], Sampler, sampler),
                retention=saving.build_part(state["retention"], Retention, retention),
            )
            memory.restore(state)
            return memory

        memory: Self = checkpoints.read_memories(Path(path), read)
        return memory

    def state(self) -> State:
        """Its arrays are views, so hold `lock` until they are written."""
        with self.lock:
            return contents.describe(self)

    def restore(self, state: State) -> None:
        """Become the memory whose saved state this is. It had the same capacity and parts."""
        with self.lock:
            contents.restore(self, state)

    def parts(self) -> dict[str, Part]:
        return {"sampler": self.sampler, "retention": self.retention}

    def _count(self, count: int) -> int:
        count = whole("the number to sample", count)
        if self.table.size == 0:
            raise ValueError("cannot sample from an empty memory")
        return count
