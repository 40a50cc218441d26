"""Choosing the kernel for a matrix product, by an estimate of CPU cycles."""

import torch
from torch import Tensor

from .kernels import instruction as code
from .kernels.matmul import IN_PLACE, NARROW, PACKED, PANEL_DEPTH, PANEL_WIDTH
from .program import FLOAT, Program, require

_CACHED = 8192
"""How many floats the L1 cache holds."""


def product(program: Program, out: Tensor, a: Tensor, b: Tensor, start: Tensor | None) -> None:
    """`out = start + a @ b`, for matrices or batches of them. `out` is new."""
    require(all(x is None or x.dtype == FLOAT for x in (out, a, b, start)))
    start = None if start is None else start.expand(out.shape)
    transposed = out.mT, b.mT, a.mT, None if start is None else start.mT
    cycles, operands = min(
        ((_tile_cycles(*way), way) for way in ((out, a, b, start), transposed)), key=lambda x: x[0]
    )
    depth = a.shape[-1]
    dense = depth == 1 or a.stride(-1) == b.stride(-2) == 1
    if dense and out.shape[-2] * out.shape[-1] * (depth / 8 + 10) < cycles:
        start = torch.zeros(()).expand(out.shape) if start is None else start
        program.emit(code.DOTS, out.shape, out, start, a, b, depth=depth)
    else:
        _tiles(program, *operands)


def sum_products(program: Program, out: Tensor, a: Tensor, b: Tensor, start: Tensor) -> None:
    """`out = start + (a @ b).sum(1)`, one sheet after another.

    So sheets of `out` may overlap, but a row only with the same row of other sheets.
    `a` is (sheets, terms, rows, depth), and the others are broadcast to fit it.
    """
    sheets, terms, _, depth = a.shape
    out, b = out.expand(sheets, -1, -1), b.expand(sheets, terms, -1, -1)
    start, second = start.expand(out.shape), min(1, terms - 1)
    require(_takes_tiles(out, start) and b.stride(-1) == 1)
    operands = out, start, a[:, 0], b[:, 0], a[:, second], b[:, second]
    program.emit(code.SUMMED_TILES, out.shape, *operands, variant=terms, depth=depth)


def _padded(columns: int) -> int:
    return -(-columns // NARROW) * NARROW


def _takes_tiles(out: Tensor, start: Tensor | None) -> bool:
    dense = out.stride(-1) == 1 and (start is None or start.stride(-1) == 1)
    return dense and out.shape[-1] % NARROW == 0


def _needs_packing(a: Tensor, b: Tensor) -> bool:
    spread = b.shape[-2] * b.stride(-2) > _CACHED and a.shape[-2] > 6
    return b.stride(-1) != 1 or b.shape[-1] % NARROW != 0 or spread


def _tile_cycles(out: Tensor, a: Tensor, b: Tensor, start: Tensor | None) -> float:
    (rows, depth), columns = a.shape[-2:], _padded(b.shape[-1])
    cycles = max(rows, 4) * depth * columns / 14
    cycles += depth * columns / 2 if _needs_packing(a, b) else 0
    return cycles + (0 if _takes_tiles(out, start) else rows * columns)


def _tiles(program: Program, out: Tensor, a: Tensor, b: Tensor, start: Tensor | None) -> None:
    columns, depth = out.shape[-1], a.shape[-1]
    shape = *out.shape[:-1], _padded(columns)
    direct = _takes_tiles(out, start)
    result = out if direct else program.temporary(shape)
    first = start if direct and start is not None else torch.zeros(shape[-1]).expand(shape)
    # A ragged panel's spare columns are multiplied too, so they must be harmless.
    size = min(depth, PANEL_DEPTH), PANEL_WIDTH
    room = torch.zeros(size) if columns % NARROW else program.temporary(size)
    variant = PACKED if _needs_packing(a, b) else IN_PLACE
    room = room.expand(*shape[:-2], *size)
    program.emit(code.TILES, out.shape, result, first, a, b, room, variant=variant, depth=depth)
    if not direct:
        program.copy(out, result[..., :columns])
        if start is not None:
            program.each("add", out, out, start, 1)
