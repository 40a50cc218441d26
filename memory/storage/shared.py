"""Each observation held once."""

from typing import Any

import numpy as np

from ...common.checks import whole
from ...common.chunks import fill
from ...common.state import State
from ..field import Field
from ..links import NONE
from ..rows import Column, pieces
from .base import Storage
from .pool import Pool


class SharedStorage(Storage):
    """Transitions point into a pool of frames, and share those that are really equal.

    A step's observation is usually the previous step's next observation, which halves the RAM.
    If observations are stacks of `frames` frames along their first axis, each step brings just one
    new frame. Reading the next observation from the next slot would save as much, but goes wrong
    at the ends of episodes and under any retention but FIFO.
    """

    def __init__(self, frames: int = 1) -> None:
        self.frames = whole("frames", frames)

    def row_bytes(self, field: Field) -> int:
        if self.frames > 1 and field.shape[:1] != (self.frames,):
            raise ValueError(
                f"frames={self.frames} needs observations stacked along their first axis, "
                f"but their shape is {field.shape}"
            )
        return 8 * self.frames

    def other_bytes(self, field: Field) -> int:
        return field.nbytes // self.frames + 4

    def allocate(self, field: Field, rows: np.ndarray, start: int) -> None:
        self.field = field
        self.pool = Pool(len(rows), field.nbytes // self.frames)
        self._pointers = Column(rows, start, np.uint32, (2 * self.frames,))
        self.obs = Column(rows, start, np.uint32, (self.frames,))
        self.next_obs = Column(rows, start + 4 * self.frames, np.uint32, (self.frames,))
        self.size = 0

    @property
    def pointers(self) -> np.ndarray:
        """For each slot, the frames of the observation and then those of the next observation."""
        return self._pointers.values

    def write(self, slot: int, previous: int, obs: Any, next_obs: Any) -> None:
        frames, width, dtype = self.frames, self.pool.frame_bytes, self.field.dtype
        data = np.asarray(obs, dtype).tobytes() + np.asarray(next_obs, dtype).tobytes()
        before = [] if previous == NONE else self.pointers[previous, frames:].tolist()
        pointers: list[int] = []
        for k in range(2 * frames):
            frame = data[k * width : (k + 1) * width]
            # Where it is likely to be: in the last step's next observation, or one place further
            # up the stack. Failing that, it may repeat its neighbour, as a new episode's do.
            likely = before[k : k + 1] if k < frames else pointers[k - frames + 1 : k - frames + 2]
            for index in likely + pointers[-1:]:
                if self.pool.share(index, frame):
                    break
            else:
                index = self.pool.put(frame)
            pointers.append(index)
        if slot < self.size:
            self.pool.release(self.pointers[slot])
        else:
            self.size += 1
        self.pointers[slot] = pointers

    def decode(self, cells: np.ndarray) -> np.ndarray:
        return self.field.from_bytes(self.pool.take(cells.view(np.uint32).reshape(-1)))

    @property
    def nbytes(self) -> int:
        return self.pool.nbytes

    def state(self, size: int) -> State:
        return {
            "frames": self.frames,
            "pointers": self.pointers[:size],
            "blocks": list(self.pool.used_blocks()),
            "cursor": self.pool.cursor,
        }

    def restore(self, state: State, size: int) -> None:
        pool, self.size = self.pool, size
        pool.used = sum(block.shape[0] for block in state["blocks"])
        pool.cursor = whole("cursor", state["cursor"], 0, pool.used)
        while len(pool.references) < pool.used:
            pool.grow()
        for block, saved in zip(pool.used_blocks(), state["blocks"], strict=True):
            fill(block, saved)
        fill(self.pointers[:size], state["pointers"])
        for slots in pieces(size, 2 * self.field.nbytes):
            pointers = self.pointers[slots]
            if pointers.max() >= pool.used:
                raise ValueError("a transition points outside the pool of frames")
            np.add.at(pool.references, pointers, np.int32(1))
            if self.field.is_restricted:
                for observations in self.read(slots):
                    self.field.many(observations, slots.shape)
        pool.live = int(np.count_nonzero(pool.references))

    def read_saved(self, state: State, slots: np.ndarray, field: Field) -> np.ndarray:
        pointers = state["pointers"].take(slots).astype(np.int64)
        frames = np.empty((*pointers.shape, field.nbytes // self.frames), np.uint8)
        found = 0
        for block in state["blocks"]:
            inside = (pointers >= 0) & (pointers < block.shape[0])
            frames[inside] = block.take(pointers[inside])
            found += inside.sum()
            pointers -= block.shape[0]
        if found < pointers.size:
            raise ValueError("a transition points outside the pool of frames")
        return field.from_bytes(frames).reshape(len(slots), 2, *field.shape)
