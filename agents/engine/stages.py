"""Arranging instructions for the CPU: in tasks for its threads, and in tiles for its cache.

Only an instruction's outputs are divided, and never a sum. So every result has the same bits,
however many threads there are.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, groupby

import torch

from .kernels import instruction as code
from .program import Instruction, overlap

Task = list[Instruction]
"""Instructions that one thread executes in order."""
Stage = list[Task]
"""Tasks that may run side by side, once the stage before has finished."""

_ROWS, _COLUMNS = 1, 2
_GRAINS = 1, 8, 16
"""Along each axis, parts begin at multiples of this, as the kernels' vectors and blocks do."""
_ELEMENTWISE = code.EACH, code.COPY, code.CONVERT
_WHOLE = {
    code.TILES: ((), (3, 4), (2, 4)),
    code.DOTS: ((), (3,), (2,)),
    code.SUMMED_TILES: ((), (3, 5), (2, 4)),
    code.NORM: ((), (4, 5, 6), ()),
}
"""The operands that each axis leaves undivided: a product's row needs all of `b`, and so on."""
_TILE = 16_384
_LEAST_WORK, _WAKING, _LEAST_TASK = 6_000_000, 150_000, 4_000
"""In CPU cycles: the least work that repays moving its data between cores, what waking one more
thread may cost, and the least work to hand to one."""


def arrange(steps: Sequence[Instruction], threads: int) -> list[Stage]:
    work = sum(map(_cycles, steps))
    # With n threads the time is about work / n + waking * n, which is least at this root.
    threads = min(threads, math.isqrt(work // _WAKING)) if work >= _LEAST_WORK else 1
    stages: list[Stage] = []
    for chain in _chains(steps):
        stage = [_tiled(task) for task in _divide(chain, threads)]
        if stages and len(stages[-1]) == len(stage) == 1:
            stages[-1][0] += stage[0]
        else:
            stages.append(stage)
    return stages


def _chains(steps: Sequence[Instruction]) -> Iterator[Task]:
    """Single instructions, and runs of elementwise ones over long vectors, as Adam has."""
    for length, group in groupby(steps, _length):
        run = list(group)
        if length >= _TILE and not _shifted(run):
            yield run
        else:
            yield from ([step] for step in run)


def _length(step: Instruction) -> int:
    return step.shape[2] if step.code == code.EACH and max(step.shape[:2]) == 1 else 0


def _shifted(run: Task) -> bool:
    """Whether one element could be in two different parts."""
    operands = [x for step in run for x in step.operands]
    return any(overlap(a, b) for a, b in combinations(operands, 2))


def _divide(chain: Task, threads: int) -> Stage:
    """Divide along the axis that gives the most even parts, and of those the outermost."""
    count, shape = min(threads, sum(map(_cycles, chain)) // _LEAST_TASK), chain[0].shape
    if count < 2:
        return [chain]
    sizes = [math.ceil(n / count / grain) * grain for n, grain in zip(shape, _GRAINS, strict=True)]
    axis = _ROWS if _only_by_rows(chain[0]) else min(range(3), key=lambda a: sizes[a] / shape[a])
    return _parts(chain, axis, sizes[axis])


def _tiled(chain: Task) -> Task:
    """Take one tile through the whole chain, while the cache holds it, and then the next."""
    if len(chain) == 1 or _length(chain[0]) < 2 * _TILE:
        return chain
    return [step for tile in _parts(chain, _COLUMNS, _TILE) for step in tile]


def _parts(chain: Task, axis: int, size: int) -> list[Task]:
    starts = range(0, chain[0].shape[axis], size)
    return [[_part(step, axis, start, size) for step in chain] for start in starts]


def _part(step: Instruction, axis: int, start: int, size: int) -> Instruction:
    shape = list(step.shape)
    shape[axis] = size = min(size, shape[axis] - start)
    whole = _WHOLE[step.code][axis] if step.code in _WHOLE else ()
    operands = [
        x if n in whole else x.narrow(axis, start, size) for n, x in enumerate(step.operands)
    ]
    if step.code == code.TILES:  # Each thread needs its own room for a packed panel.
        operands[4] = torch.zeros(1, *operands[4].shape[1:]).expand(shape[0], -1, -1)
    return step._replace(shape=shape, operands=operands)


def _only_by_rows(step: Instruction) -> bool:
    (sheets, rows, columns), (apart, down, _) = step.shape, step.operands[0].stride()
    sheets_overlap = sheets > 1 and apart < (rows - 1) * down + columns
    return step.code == code.NORM or (step.code == code.SUMMED_TILES and sheets_overlap)


def _cycles(step: Instruction) -> int:
    """An estimate of an instruction's work, or 0 if it cannot be divided."""
    if step.code not in (*_ELEMENTWISE, *_WHOLE):
        return 0
    depth = step.depth * (step.variant if step.code == code.SUMMED_TILES else 1)
    return int(math.prod(step.shape) * (0.5 + depth / (4 if step.code == code.DOTS else 14)))
