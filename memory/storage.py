"""Storages, which hold the observations."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from ..common.checks import check_fits, whole
from ..common.chunks import fill
from ..common.state import State
from .fields import Field
from .links import NONE
from .pools import CompressedPool, PlainPool, Pool
from .table import Column, pieces

_CHECK_EVERY = 128
"""Steps from one check of the RAM that is needed to the next."""
_SMALLEST, _LARGEST = 128, 2**26
"""Bytes in a frame. A smaller one would not repay its bookkeeping, and a larger overflow it."""


class Storage(ABC):
    """Keeps two columns of the table, with the observations or with what leads to them.

    An observation is an array of `field.dtype` and `field.shape`. A Dict or a Tuple comes as one
    vector of bytes, so a storage works with those without knowing of them.
    """

    field: Field
    obs: Column
    next_obs: Column

    @abstractmethod
    def row_bytes(self, field: Field) -> int:
        """The bytes that the storage needs in each row of the table."""

    def other_bytes(self, field: Field) -> int:
        """The fewest bytes that the storage will need outside the table, for each slot."""
        return 0

    @abstractmethod
    def allocate(self, field: Field, rows: np.ndarray, start: int) -> None:
        """Set up, empty. The storage's share of the table's `rows` begins at byte `start`."""

    def check_room(self) -> None:  # noqa: B027
        """Raise if there is no RAM for further steps. Called before anything is changed."""

    @abstractmethod
    def write(self, slot: int, previous: int, obs: Any, next_obs: Any) -> None:
        """Replace what `slot` holds. `previous` is the slot of the step before, or NONE."""

    def recover(self) -> None:  # noqa: B027
        """A `write` may have been interrupted, and is about to be repeated."""

    @abstractmethod
    def decode(self, cells: np.ndarray) -> np.ndarray:
        """The observations that these copied bytes of `obs` or `next_obs` stand for."""

    def decode_both(self, obs: np.ndarray, next_obs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`decode` of each. They have much in common, which a storage may make use of."""
        return self.decode(obs), self.decode(next_obs)

    def read(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.decode_both(self.obs.bytes[slots], self.next_obs.bytes[slots])

    @property
    def nbytes(self) -> int:
        """The RAM held outside the table."""
        return 0

    @abstractmethod
    def state(self, size: int) -> State:
        """The options, and the contents of the first `size` slots."""

    @abstractmethod
    def restore(self, state: State, size: int) -> None: ...

    @abstractmethod
    def read_saved(self, state: State, slots: np.ndarray, field: Field) -> np.ndarray:
        """(n, 2, ...): both observations of `slots`, straight from a saved state's files."""


class FullStorage(Storage):
    """Every transition has its own copy of both observations, in its own row: the quickest."""

    def row_bytes(self, field: Field) -> int:
        return 2 * field.nbytes

    def allocate(self, field: Field, rows: np.ndarray, start: int) -> None:
        self.field = field
        self.pairs = Column(rows, start, field.dtype, (2, *field.shape))
        self.obs = Column(rows, start, field.dtype, field.shape)
        self.next_obs = Column(rows, start + field.nbytes, field.dtype, field.shape)

    def write(self, slot: int, previous: int, obs: Any, next_obs: Any) -> None:
        self.obs.values[slot] = obs
        self.next_obs.values[slot] = next_obs

    def decode(self, cells: np.ndarray) -> np.ndarray:
        return self.field.from_bytes(cells)

    def state(self, size: int) -> State:
        return {"pairs": self.pairs.values[:size]}

    def restore(self, state: State, size: int) -> None:
        fill(self.pairs.values[:size], state["pairs"], self.field.verify)

    def read_saved(self, state: State, slots: np.ndarray, field: Field) -> np.ndarray:
        return np.asarray(state["pairs"].take(slots))


class Stack(NamedTuple):
    """A stretch of an observation's bytes that is made of equal frames, which have one pool."""

    span: slice
    cells: slice
    """Which of an observation's pointers lead to these frames."""
    frame_bytes: int


class SharedStorage(Storage):
    """Transitions point into a pool of frames, and share those that are really equal.

    A step's observation is usually the previous step's next observation, which halves the RAM.
    If observations are stacks of `frames` frames along their first axis, each step brings just one
    new frame. In a Dict or a Tuple, that goes for each part whose first axis has that length.

    Reading the next observation from the next slot would save as much, but goes wrong at the ends
    of episodes and under any retention but FIFO.
    """

    def __init__(self, frames: int = 1) -> None:
        self.frames = whole("frames", frames)

    def pool_type(self, frame_bytes: int) -> type[Pool]:
        return PlainPool

    def row_bytes(self, field: Field) -> int:
        return 8 * int(_stacks(field, self.frames)[-1].cells.stop)

    def other_bytes(self, field: Field) -> int:
        sizes = [stack.frame_bytes for stack in _stacks(field, self.frames)]
        return sum(self.pool_type(size).least_bytes(size) for size in sizes)

    def allocate(self, field: Field, rows: np.ndarray, start: int) -> None:
        self.field = field
        self.pools: list[tuple[Stack, Pool]] = []  # Frees any old ones first.
        self.pools += [
            (stack, self.pool_type(stack.frame_bytes)(len(rows), stack.frame_bytes))
            for stack in _stacks(field, self.frames)
        ]
        cells = self.row_bytes(field) // 8
        self._pointers = Column(rows, start, np.uint32, (2 * cells,))
        self._pairs = Column(rows, start, np.uint32, (2, cells))
        self.obs = Column(rows, start, np.uint32, (cells,))
        self.next_obs = Column(rows, start + 4 * cells, np.uint32, (cells,))
        self.size = self._unchecked = 0
        self._capacity, self._table_bytes = len(rows), rows.nbytes

    def check_room(self) -> None:
        # A pool grows in the middle of a step, where a refusal would leave that step half written.
        # New places take no RAM until they are used, so it is soon enough to refuse here.
        if self._unchecked >= _CHECK_EVERY:
            self._check_fits()
            self._unchecked = 0

    def _check_fits(self) -> None:
        check_fits(
            f"with so few frames to share, a capacity of {self._capacity:,}",
            self._table_bytes + self.nbytes,
        )

    @property
    def pointers(self) -> np.ndarray:
        """For each slot, the frames of the observation and then those of the next observation."""
        return self._pointers.values

    def write(self, slot: int, previous: int, obs: Any, next_obs: Any) -> None:
        first, second = self.field.to_bytes(obs), self.field.to_bytes(next_obs)
        before = [] if previous == NONE else self.next_obs.values[previous].tolist()
        now: list[int] = []
        after: list[int] = []
        for (span, cells, _), pool in self.pools:
            pointers = _hold(pool, first[span] + second[span], before[cells])
            now += pointers[: len(pointers) // 2]
            after += pointers[len(pointers) // 2 :]
            if slot < self.size:
                pool.release(self._pairs.values[slot, :, cells])
        self._pointers.values[slot] = now + after
        if slot == self.size:
            self.size += 1
        self._unchecked += 1

    def recover(self) -> None:
        for stack, pool in self.pools:
            pool.recount(self._pairs.values[: self.size, :, stack.cells])

    def decode(self, cells: np.ndarray) -> np.ndarray:
        pointers = cells.view(np.uint32)
        if len(self.pools) == 1:
            return self.field.from_bytes(self.pools[0][1].take(pointers.reshape(-1)))
        found = [pool.take(pointers[:, stack.cells].reshape(-1)) for stack, pool in self.pools]
        return _assemble(self.field, [stack for stack, _ in self.pools], found, len(cells))

    @property
    def nbytes(self) -> int:
        return sum(pool.nbytes for _, pool in self.pools)

    def state(self, size: int) -> State:
        pools = [pool.state() for _, pool in self.pools]
        return {"frames": self.frames, "pointers": self.pointers[:size], "pools": pools}

    def restore(self, state: State, size: int) -> None:
        self.size = size
        fill(self.pointers[:size], state["pointers"])
        for (_, pool), saved in zip(self.pools, state["pools"], strict=True):
            pool.restore(saved)
        self.recover()
        if self.field.is_restricted:
            for slots in pieces(size, 2 * self.field.nbytes):
                for observations in self.read(slots):
                    self.field.verify(observations)

    def read_saved(self, state: State, slots: np.ndarray, field: Field) -> np.ndarray:
        stacks = _stacks(field, whole("frames", state["frames"]))
        pointers = state["pointers"].take(slots).astype(np.int64)
        pointers = pointers.reshape(2 * len(slots), stacks[-1].cells.stop)
        found = [
            self.pool_type(size).take_saved(saved, pointers[:, cells].reshape(-1), size)
            for (_, cells, size), saved in zip(stacks, state["pools"], strict=True)
        ]
        return _assemble(field, stacks, found, len(pointers)).reshape(len(slots), 2, *field.shape)


def _stacks(field: Field, frames: int) -> list[Stack]:
    """Each stacked part is a stack. Neighbouring parts that are not make one, of a single frame."""
    counts = [frames if part.shape[:1] == (frames,) else 1 for part in field.parts]
    if frames not in counts:
        raise ValueError(
            f"frames={frames} needs observations stacked along their first axis, "
            f"but their shape is {', '.join(str(part.shape) for part in field.parts)}"
        )
    stacks: list[Stack] = []
    start = cell = last_count = 0
    for part, count in zip(field.parts, counts, strict=True):
        size = part.nbytes // count
        if count == last_count == 1:
            size += (merged := stacks.pop()).frame_bytes
            start, cell = merged.span.start, merged.cells.start
        stacks.append(Stack(slice(start, start + count * size), slice(cell, cell + count), size))
        start, cell, last_count = start + count * size, cell + count, count
    return stacks


def _hold(pool: Pool, data: bytes, before: list[int]) -> list[int]:
    """Pointers to the frames in `data`: those of an observation, and then those of the next."""
    width = pool.frame_bytes
    frames = len(data) // width // 2
    pointers: list[int] = []
    for k in range(2 * frames):
        frame = data[k * width : (k + 1) * width]
        # Where it is likely to be: in the last step's next observation, or one place further
        # up the stack. Failing that, it may repeat its neighbour, as a new episode's do.
        likely = before[k : k + 1] if k < frames else pointers[k - frames + 1 : k - frames + 2]
        for index in likely + pointers[-1:]:
            if pool.share(index, frame):
                break
        else:
            index = pool.put(frame)
        pointers.append(index)
    return pointers


def _assemble(
    field: Field, stacks: list[Stack], frames: list[np.ndarray], count: int
) -> np.ndarray:
    rows = np.empty((count, field.nbytes), np.uint8)
    for stack, found in zip(stacks, frames, strict=True):
        rows[:, stack.span] = found.reshape(count, stack.span.stop - stack.span.start)
    return field.from_bytes(rows)


class CompressedStorage(SharedStorage):
    """`SharedStorage` for images. A frame that does not get smaller is held as it is.

    How well frames compress shows only as they come. So the RAM that the full memory will need is
    estimated as it fills, and it refuses further steps once that is more than the machine has.
    """

    def pool_type(self, frame_bytes: int) -> type[Pool]:
        return CompressedPool if _SMALLEST <= frame_bytes <= _LARGEST else PlainPool

    @property
    def compresses(self) -> bool:
        """False if all frames are too small, and are held as in `SharedStorage`."""
        return any(isinstance(pool, CompressedPool) for _, pool in self.pools)

    def _check_fits(self) -> None:
        held = sum(pool.held for _, pool in self.pools if isinstance(pool, CompressedPool))
        check_fits(
            f"at {held / self.size:,.0f} bytes of compressed frames a step, "
            f"a capacity of {self._capacity:,}",
            self._table_bytes + self.nbytes - held + held * self._capacity // self.size,
        )

    def decode_both(self, obs: np.ndarray, next_obs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        both = self.decode(np.concatenate([obs, next_obs]))
        return both[: len(obs)], both[len(obs) :]
