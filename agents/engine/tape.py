"""A recording that can be replayed: instructions with their buffers, and calls to torch between."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import groupby
from queue import SimpleQueue
from threading import Thread
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...common.compiled import aligned_zeros
from .kernels.instruction import WIDTH
from .kernels.interpreter import COUNT, START, STOP, TASK_BYTES, play
from .lowering import lower
from .program import Instruction, Program
from .recording import Call, map_tensors, storage_id, tensors
from .stages import arrange


class Tape:
    """`play()` repeats `calls` on the same tensors, and leaves the outputs in `results`."""

    def __init__(self, calls: Sequence[Call], temporaries: set[int], results: Any) -> None:
        program = Program(temporaries)
        with torch.no_grad():
            for call in calls:
                lower(program, call)
            steps, self.results = _share_buffers(program, results)
        self.through_torch = [step.operation for step in steps if isinstance(step, Call)]
        self.draws = any(torch.Tag.nondeterministic_seeded in op.tags for op in self.through_torch)
        """Whether the tape draws from torch's generator."""
        runs: list[list[Any]] = [list(group) for _, group in groupby(steps, type)]
        self.segments = [run if type(run[0]) is Call else Segment(run) for run in runs]

    def play(self) -> None:
        for segment in self.segments:
            if type(segment) is Segment:
                segment.play()
            else:
                _through_torch(segment)


class Segment:
    """Instructions that the interpreter plays in one call, on as many threads as torch has."""

    def __init__(self, steps: Sequence[Instruction]) -> None:
        self.stages = arrange(steps, torch.get_num_threads())  # They keep the operands alive.
        self.threads, self._lap = max(map(len, self.stages)), 0
        tasks = [task for stage in self.stages for task in stage]
        self._rows = np.array([_encode(step) for task in tasks for step in task], np.int64)
        ends = self._rows.ctypes.data + 8 * WIDTH * np.cumsum([0, *map(len, tasks)])
        table = aligned_zeros(len(tasks) * TASK_BYTES // 8, np.int64).reshape(len(tasks), -1)
        table[:, START], table[:, STOP] = ends[:-1], ends[1:]
        table[:, COUNT] = [len(stage) for stage in self.stages for _ in stage]
        self._table, self._span = table, (table.ctypes.data, table.ctypes.data + table.nbytes)

    def play(self) -> None:
        self._lap += 1
        if not (play(*self._span, self._lap, 0) if self.threads == 1 else self._play_together()):
            raise ValueError("an index is out of bounds, such as an action outside its space")

    def _play_together(self) -> bool:
        try:
            for thread in range(1, self.threads):
                _worker(thread, os.getpid()).put(partial(self._join, self._lap, thread))
        finally:  # Even after Ctrl-C, no worker is left writing.
            is_sound = self._join(self._lap, 0)
        return is_sound

    def _join(self, lap: int, thread: int) -> bool:
        """A worker that comes late finds nothing left. Until then its job keeps the table alive."""
        return play(*self._span, lap, thread)


@cache
def _worker(number: int, process: int) -> SimpleQueue[Callable[[], object]]:
    """The jobs of a thread, which sleeps between them. A forked process needs its own."""
    jobs: SimpleQueue[Callable[[], object]] = SimpleQueue()

    def serve() -> None:
        while True:
            jobs.get()()

    Thread(target=serve, name=f"relive-kernels-{number}", daemon=True).start()
    return jobs


def _encode(step: Instruction) -> list[int]:
    row = [step.code, step.variant, *step.shape, step.depth]
    for x in step.operands:
        sheet, down, across = x.stride()
        row += [x.data_ptr(), sheet * x.element_size(), down, across]
    return row + [0] * (WIDTH - len(row))


@torch.enable_grad()  # Or an LSTM would not return what its backward pass needs.
def _through_torch(calls: Any) -> None:
    for operation, args, kwargs, out in calls:
        found = operation(*args, **kwargs)
        if isinstance(out, Tensor):
            out.copy_(found)
        else:
            for place, value in zip(tensors(out), tensors(found), strict=False):
                place.copy_(value)


def _share_buffers(program: Program, results: Any) -> tuple[list[Instruction | Call], Any]:
    """Reuse the buffers of dead temporaries, which are still in the CPU's cache."""
    used = [{storage_id(x): x for x in tensors(step[1:])} for step in program.steps]
    last = {key: n for n, keys in enumerate(used) for key in keys}
    for x in tensors(results):
        last[storage_id(x)] = len(used)
    free: dict[int, list[Any]] = defaultdict(list)
    given: dict[int, Any] = {}

    def moved(x: Tensor) -> Tensor:
        if (storage := given.get(storage_id(x))) is None:
            return x
        return x.new_empty(0).set_(storage, x.storage_offset(), x.shape, x.stride())

    steps: list[Instruction | Call] = []
    for n, (step, keys) in enumerate(zip(program.steps, used, strict=True)):
        for key, x in keys.items():
            if key in program.temporaries and key not in given:
                # Never the recorded one, which the function might have kept.
                size = x.untyped_storage().nbytes()
                given[key] = free[size].pop() if free[size] else torch.UntypedStorage(size)  # type: ignore[no-untyped-call]
        steps.append(type(step)(*map_tensors(moved, step)))
        for key in keys:
            if last[key] == n and key in given:
                free[given[key].nbytes()].append(given[key])
    return steps, map_tensors(moved, results)
