"""Loop tiling: long vectors in tiles that fit the cache, as a large network's Adam needs."""

from collections.abc import Iterator, Sequence
from itertools import combinations, groupby
from typing import Any

from .kernels.instruction import EACH
from .program import Instruction, overlap
from .recording import Call

_TILE = 16_384


def tile_loops(steps: Sequence[Instruction | Call]) -> Iterator[Instruction | Call]:
    """Interleave consecutive elementwise instructions of one length, tile by tile."""
    for length, group in groupby(steps, _length):
        run: list[Any] = list(group)
        if length < 8 * _TILE or len(run) == 1 or _shifted(run):
            yield from run
            continue
        for start in range(0, length, _TILE):
            for step in run:
                operands = [x[..., start : start + _TILE] for x in step.operands]
                yield step._replace(shape=operands[0].shape, operands=operands)


def _length(step: Instruction | Call) -> int:
    flat = isinstance(step, Instruction) and step.code == EACH and max(step.shape[:2]) == 1
    return step.shape[2] if flat and isinstance(step, Instruction) else 0


def _shifted(run: list[Instruction]) -> bool:
    """Whether one element could be in two different tiles."""
    operands = [x for step in run for x in step.operands]
    return any(overlap(a, b) for a, b in combinations(operands, 2))
