"""The table of transitions: one row of bytes for each, and columns that view parts of the rows.

A large memory is bound by cache misses. With separate arrays, a sampled transition would cost a
miss in each of them.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..common.checks import real, whole
from ..common.chunks import Changing, fill
from ..common.compiled import aligned_zeros, light_kernel, prefetch
from ..common.state import State
from .fields import FLOAT32_MAX, UNKNOWN, Field
from .links import NONE, slot_of, successors
from .trees import MaxTree, set_maximum

TOTALS = ("replayed", "replayed_age", "forgotten", "forgotten_age", "forgotten_replays", "unseen")
"""Since the memory was made. `unseen` counts evicted transitions that were never sampled."""
REPLAYED, REPLAYED_AGE, FORGOTTEN, FORGOTTEN_AGE, FORGOTTEN_REPLAYS, UNSEEN = range(len(TOTALS))
NEGATIVE, ZERO, POSITIVE = range(len(TOTALS), len(TOTALS) + 3)
"""How many transitions are held now, by the sign of their reward."""


_SAVED = ["id", "next_id", "reward", "replays", "terminated", "truncated"]
RECORD = np.dtype(
    {
        "names": [*_SAVED, "previous"],
        "formats": [np.int64, np.int64, np.float32, np.uint32, np.bool_, np.bool_, np.uint32],
        "offsets": [0, 8, 16, 20, 24, 25, 28],
    }
)
"""`previous` is a slot, and counts only while that links here: see `links.predecessor`."""


class Table:
    """A row for each slot from 0 to `size`. Parts read it, and change nothing but by `unlink`.

    A transition's id is `arrival * capacity + slot`, where `arrival` counts all that were ever
    offered. So ids are never reused, sort by age, and lead straight to their slot.
    """

    def __init__(
        self, capacity: int, action: Field, storage_bytes: int = 0, extras: Field | None = None
    ) -> None:
        self.capacity = capacity
        self.size = 0
        self.arrivals = 0
        self.action, self.extras = action, extras
        extras_start = RECORD.itemsize + _padded(action.nbytes)
        extras_bytes = extras.nbytes if extras else 0
        self.storage_start = extras_start + _padded(extras_bytes)
        width = self.storage_start + _padded(storage_bytes)
        self.rows = aligned_zeros(capacity * width, np.uint8).reshape(capacity, width)
        """Each row is a RECORD, the action, any extras, and then the storage's bytes."""
        self._records = Column(self.rows, 0, RECORD, ())
        self.action_column = Column(self.rows, RECORD.itemsize, action.dtype, action.shape)
        self.extras_column = Column(self.rows, extras_start, np.uint8, (extras_bytes,))
        self.error_tree = MaxTree(capacity)
        self.tally = np.zeros(POSITIVE + 1)
        """Running totals, for the diagnostics."""

    @property
    def records(self) -> np.ndarray:
        return self._records.values

    @property
    def actions(self) -> np.ndarray:
        return self.action_column.values[: self.size]

    @property
    def ids(self) -> np.ndarray:
        return self._column("id")

    @property
    def rewards(self) -> np.ndarray:
        return self._column("reward")

    @property
    def terminated(self) -> np.ndarray:
        return self._column("terminated")

    @property
    def truncated(self) -> np.ndarray:
        return self._column("truncated")

    @property
    def replays(self) -> np.ndarray:
        """How often `update_priorities` has reported on each transition."""
        return self._column("replays")

    @property
    def errors(self) -> np.ndarray:
        """Each transition's latest |TD error|. Until its first, the largest held when it came."""
        return self.error_tree.nodes[: self.size]

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + self.error_tree.nbytes

    @property
    def issued(self) -> int:
        """Every id so far is below this."""
        return self.arrivals * self.capacity

    def read_extras(self, slots: np.ndarray) -> dict[str, Any]:
        return self.extras.unpack(self.extras_column.bytes[slots]) if self.extras else {}

    def reward_shares(self) -> dict[str, float]:
        shares = self.tally[NEGATIVE:] / max(1, self.size)
        return dict(zip(("negative", "zero", "positive"), shares.tolist(), strict=True))

    def ages(self, slots: Any) -> Any:
        """How many transitions have been offered since those in `slots`: 0 for the newest."""
        return self.arrivals - 1 - self.ids[slots] // self.capacity

    def write(self, slot: int, new_id: int, previous_id: int, step: tuple[Any, ...]) -> int:
        """Store a `Step`, and return its predecessor's slot or NONE. Safe to repeat."""
        _, action, reward, _, terminated, truncated, _, error, extras = step
        tree = self.error_tree
        previous = _write(
            self._records.values, tree.nodes, tree.starts, self.tally,
            new_id, previous_id, reward, terminated, truncated, error,
        )  # fmt: skip
        self.action_column.values[slot] = action
        if extras is not None:
            self.extras_column.bytes[slot] = extras
        self.arrivals = new_id // self.capacity + 1
        if slot == self.size:
            self.size += 1
        return previous

    def set_errors(self, ids: np.ndarray, errors: np.ndarray, slots: np.ndarray) -> int:
        """Record the TD errors of the ids still held. Lists them in `slots`, and says how many."""
        tree, issued = self.error_tree, self.issued
        return _set_errors(
            self.records, tree.nodes, tree.starts, self.tally, self.size, issued, ids, errors, slots
        )

    def unlink(self, slot: int) -> None:
        """Treat a transition's successor as evicted."""
        self.records["next_id"][slot] = NONE

    def reject(self) -> None:
        """Count a transition that the retention rule did not admit."""
        self.arrivals += 1
        _count_evicted(self.tally, 0, 0)

    def clear(self) -> None:
        self.size = self.tally[NEGATIVE:] = 0
        self.error_tree = MaxTree(self.capacity)

    def state(self) -> State:
        columns = {name: self._column(name) for name in _SAVED}
        if self.extras:
            columns["extras"] = self.extras_column.bytes[: self.size]
        return {
            "size": self.size,
            "arrivals": self.arrivals,
            "totals": dict(zip(TOTALS, self.tally.tolist(), strict=False)),
            **columns,
            "action": self.actions,
            "replays": self.replays.view(Changing),
            "error": self.errors.view(Changing),
        }

    def restore(self, state: State) -> None:
        """Fill an empty table, checking all that a kernel will later rely on."""
        self.size = whole("size", state["size"], 0, self.capacity)
        self.arrivals = whole("arrivals", state["arrivals"], self.size, 2**62 // self.capacity)
        self.tally[:NEGATIVE] = [real(name, state["totals"][name], 0) for name in TOTALS]
        for name in _SAVED:
            fill(self._column(name), state[name])
        fill(self.actions, state["action"], self.action.verify)
        if self.extras:
            fill(self.extras_column.bytes[: self.size], state["extras"], self.extras.verify)
        errors = np.empty(self.size, np.float32)
        fill(errors, state["error"])
        for slots in pieces(self.size):
            rows = self.records[slots]
            arrival, slot = np.divmod(rows["id"], self.capacity)
            goes_on = ~(rows["terminated"] | rows["truncated"])
            sound = (slot == slots) & (arrival >= 0) & (arrival < self.arrivals)
            sound &= (rows["next_id"] == NONE) | (goes_on & (rows["next_id"] > rows["id"]))
            sound &= np.isfinite(rows["reward"]) & np.isfinite(errors[slots]) & (errors[slots] >= 0)
            if not sound.all():
                raise ValueError(f"the transition in slot {slots[~sound][0]} is inconsistent")
            self.error_tree.set(slots, errors[slots])
            following = successors(self.records, self.size, slots)
            self.records["previous"][following[following != NONE]] = slots[following != NONE]
            self.tally[NEGATIVE:] += np.bincount(np.sign(rows["reward"]).astype(int) + 1, None, 3)

    def _column(self, name: str) -> np.ndarray:
        return self.records[name][: self.size]


class Column:
    """In each of `rows`, from byte `start` on, one value of a given dtype and shape."""

    def __init__(self, rows: np.ndarray, start: int, dtype: Any, shape: tuple[int, ...]) -> None:
        self._arguments = rows, start, dtype, shape
        self.bytes = rows[:, start : start + np.dtype(dtype).itemsize * math.prod(shape)]
        self.values: np.ndarray = self.bytes.view(dtype).reshape(len(rows), *shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, self._arguments  # A copied view would no longer see its rows.


def pieces(count: int, row_bytes: int = 64) -> Iterator[np.ndarray]:
    """The numbers below `count`, a few megabytes of rows at a time, so temporaries stay small."""
    step = max(1, 2**22 // row_bytes)
    for start in range(0, count, step):
        yield np.arange(start, min(start + step, count))


def _padded(nbytes: int) -> int:
    return -(-nbytes // 8) * 8


@light_kernel
def _count_evicted(tally: np.ndarray, age: int, replays: Any) -> None:
    tally[FORGOTTEN] += 1
    tally[FORGOTTEN_AGE] += age
    tally[FORGOTTEN_REPLAYS] += replays
    tally[UNSEEN] += replays == 0


@light_kernel
def _write(
    records: np.ndarray,
    errors: np.ndarray,
    starts: np.ndarray,
    tally: np.ndarray,
    new_id: int,
    previous_id: int,
    reward: float,
    terminated: bool,
    truncated: bool,
    error: float,
) -> int:
    slot, size = new_id % len(records), int(tally[NEGATIVE] + tally[ZERO] + tally[POSITIVE])
    row, previous = records[slot], slot_of(records, size, previous_id)
    if slot < size and row["id"] == new_id:  # Written already, before an interrupt.
        return previous
    if previous != NONE:
        records[previous]["next_id"], row["previous"] = new_id, previous
    if slot < size:
        _count_evicted(tally, (new_id - row["id"]) // len(records), np.int64(row["replays"]))
        tally[ZERO + int(np.sign(row["reward"]))] -= 1
    tally[ZERO + int(np.sign(np.float32(reward)))] += 1
    row["id"], row["next_id"], row["reward"], row["replays"] = new_id, NONE, reward, 0
    row["terminated"], row["truncated"] = terminated, truncated
    if error == UNKNOWN:
        set_maximum(errors, starts, slot, np.float32(0))  # What is evicted no longer counts.
        error = errors[-1] if size > (slot < size) else 1.0
    set_maximum(errors, starts, slot, np.float32(error))
    return previous


@light_kernel
def _set_errors(
    records: np.ndarray,
    errors: np.ndarray,
    starts: np.ndarray,
    tally: np.ndarray,
    size: int,
    issued: int,
    ids: np.ndarray,
    new_errors: np.ndarray,
    slots: np.ndarray,
) -> int:
    for i in range(len(ids)):
        if not 0 <= ids[i] < issued:
            raise ValueError("ids contains a number that is not an id from this memory")
        if not abs(new_errors[i]) <= FLOAT32_MAX:
            raise ValueError("td_errors contains NaN or infinity")
        prefetch(errors, ids[i] % len(records), 0)
    held, ages = 0, 0.0
    for i in range(len(ids)):
        slot = ids[i] % len(records)
        if slot < size and records[slot]["id"] == ids[i]:
            records[slot]["replays"] += 1
            set_maximum(errors, starts, slot, np.float32(abs(new_errors[i])))
            slots[held] = slot
            held += 1
            ages += issued - ids[i] + slot
    tally[REPLAYED] += held
    tally[REPLAYED_AGE] += ages / len(records) - held
    return held
