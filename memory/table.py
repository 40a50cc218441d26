"""Everything that is known about each held transition, apart from its observations."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..common.checks import real, whole
from ..common.chunks import Changing, fill
from ..common.compiled import aligned_zeros, kernel, prefetch
from ..common.state import State
from .fields import FLOAT32_MAX, UNKNOWN, Field
from .links import NONE, slot_of
from .trees import MaxTree, set_maximum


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


TOTALS = ("replayed", "replayed_age", "forgotten", "forgotten_age", "forgotten_replays", "unseen")
"""Since the memory was made. `unseen` counts the forgotten that were never replayed."""
REPLAYED, REPLAYED_AGE, FORGOTTEN, FORGOTTEN_AGE, FORGOTTEN_REPLAYS, UNSEEN = range(len(TOTALS))
NEGATIVE, ZERO, POSITIVE = range(len(TOTALS), len(TOTALS) + 3)
"""How many transitions are held now, by the sign of their reward."""


def new_tally() -> np.ndarray:
    return np.zeros(POSITIVE + 1)


@kernel
def count_forgotten(tally: np.ndarray, age: int, replays: Any) -> None:
    tally[FORGOTTEN] += 1
    tally[FORGOTTEN_AGE] += age
    tally[FORGOTTEN_REPLAYS] += replays
    tally[UNSEEN] += replays == 0


@kernel
def count_held(tally: np.ndarray, reward: Any, change: float) -> None:
    tally[ZERO + (reward > 0) - (reward < 0)] += change


RECORD = np.dtype(
    {
        "names": ["id", "next_id", "reward", "replays", "terminated", "truncated"],
        "formats": [np.int64, np.int64, np.float32, np.uint32, np.bool_, np.bool_],
        "itemsize": 32,
    }
)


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
        """Each is a RECORD, the action, any extras, and then bytes that belong to the storage."""
        self._records = Column(self.rows, 0, RECORD, ())
        self.action_column = Column(self.rows, RECORD.itemsize, action.dtype, action.shape)
        self.extras_column = Column(self.rows, extras_start, np.uint8, (extras_bytes,))
        self.error_tree = MaxTree(capacity)
        self.tally = new_tally()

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

    def write(
        self,
        slot: int,
        previous_id: int,
        action: Any,
        reward: float,
        terminated: bool,
        truncated: bool,
        error: float,
    ) -> tuple[int, int]:
        """Put a newcomer in `slot`. Returns its id, and its predecessor's slot or NONE."""
        new_id = self.arrivals * self.capacity + slot
        tree = self.error_tree
        previous = _write(
            self._records.values, tree.nodes, tree.starts, self.tally, self.size,
            new_id, previous_id, reward, terminated, truncated, error,
        )  # fmt: skip
        self.action_column.values[slot] = action
        self.arrivals += 1
        if slot == self.size:
            self.size += 1
        return new_id, previous

    def report(self, ids: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """Record TD errors, and return the slots of those transitions that are still held."""
        tree, issued = self.error_tree, self.issued
        return _report(
            self.records, tree.nodes, tree.starts, self.tally, self.size, issued, ids, errors
        )

    def unlink(self, slot: int) -> None:
        """Treat a transition's successor as forgotten."""
        self.records["next_id"][slot] = NONE

    def turn_away(self) -> None:
        """A newcomer was forgotten at once."""
        self.arrivals += 1
        count_forgotten(self.tally, 0, 0)

    def clear(self) -> None:
        self.size = self.tally[NEGATIVE:] = 0
        self.error_tree = MaxTree(self.capacity)

    def state(self) -> State:
        columns = {name: self._column(name) for name in RECORD.names or ()}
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
        for name in RECORD.names or ():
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
            self.tally[NEGATIVE:] += np.bincount(np.sign(rows["reward"]).astype(int) + 1, None, 3)

    def _column(self, name: str) -> np.ndarray:
        return self.records[name][: self.size]


def _padded(nbytes: int) -> int:
    return -(-nbytes // 8) * 8


@kernel
def _write(
    records: np.ndarray,
    errors: np.ndarray,
    starts: np.ndarray,
    tally: np.ndarray,
    size: int,
    new_id: int,
    previous_id: int,
    reward: float,
    terminated: bool,
    truncated: bool,
    error: float,
) -> int:
    slot = new_id % len(records)
    previous = slot_of(records, size, previous_id)
    if previous != NONE:
        records[previous]["next_id"] = new_id
    row = records[slot]
    if slot < size:
        count_forgotten(tally, (new_id - row["id"]) // len(records), np.int64(row["replays"]))
        count_held(tally, row["reward"], -1.0)
    count_held(tally, np.float32(reward), 1.0)
    row["id"], row["next_id"], row["reward"], row["replays"] = new_id, NONE, reward, 0
    row["terminated"], row["truncated"] = terminated, truncated
    if error == UNKNOWN:
        set_maximum(errors, starts, slot, np.float32(0))  # What is forgotten no longer counts.
        error = errors[-1] if size > (slot < size) else 1.0
    set_maximum(errors, starts, slot, np.float32(error))
    return previous


@kernel
def _report(
    records: np.ndarray,
    errors: np.ndarray,
    starts: np.ndarray,
    tally: np.ndarray,
    size: int,
    issued: int,
    ids: np.ndarray,
    new_errors: np.ndarray,
) -> np.ndarray:
    slots = np.empty(len(ids), np.int64)
    for i in range(len(ids)):
        if not 0 <= ids[i] < issued:
            raise ValueError("ids contains a number that is not an id from this memory")
        if not abs(new_errors[i]) <= FLOAT32_MAX:
            raise ValueError("td_errors contains NaN or infinity")
        slots[i] = ids[i] % len(records)
        prefetch(errors, slots[i], 0)
    held, ages = 0, 0.0
    for i in range(len(ids)):
        slot = slots[i]
        if slot < size and records[slot]["id"] == ids[i]:
            records[slot]["replays"] += 1
            set_maximum(errors, starts, slot, np.float32(abs(new_errors[i])))
            slots[held] = slot
            held += 1
            ages += issued - ids[i] + slot
    tally[REPLAYED] += held
    tally[REPLAYED_AGE] += ages / len(records) - held
    return slots[:held]
