"""A recording that can be replayed: instructions with their buffers, and calls to torch between."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .kernels.instruction import WIDTH
from .kernels.interpreter import play
from .loop_tiling import tile_loops
from .lowering import lower
from .program import Instruction, Program
from .recording import Call, map_tensors, storage_id, tensors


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
        self._steps = [*tile_loops(steps)]  # They keep alive all that the instructions point to.
        self._link()
        self.play = self._segments[0] if len(self._segments) == 1 else self._play_all

    def _play_all(self) -> None:
        for segment in self._segments:
            segment()

    def _link(self) -> None:
        rows = [_encode(step) for step in self._steps if isinstance(step, Instruction)]
        self._rows = np.array(rows, np.int64)
        self._segments: list[Callable[[], object]] = []
        address = self._rows.ctypes.data
        for kind, steps in groupby(self._steps, type):
            if kind is Call:
                self._segments.append(functools.partial(_through_torch, [*steps]))
            else:
                start, address = address, address + 8 * WIDTH * len([*steps])
                self._segments.append(functools.partial(play, start, address))


def _encode(step: Instruction) -> list[int]:
    row = [step.code, step.variant, *step.shape, step.depth]
    for x in step.operands:
        sheet, down, across = x.stride()
        row += [x.data_ptr(), sheet * x.element_size(), down, across]
    return row + [0] * (WIDTH - len(row))


@torch.enable_grad()  # Or an LSTM would not return what its backward pass needs.
def _through_torch(calls: list[Any]) -> None:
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
