"""Matrix products: `out = start + a @ b`, with the operands in that order.

BLAS first repacks both matrices, which is a third of the time of a 64×64 product. Here a tile of
results stays in vector registers, and at most one narrow panel of `b` is copied.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ....common.compiled import emit_prefetch, inner_kernel
from .copies import copy_floats
from .instruction import COLUMNS, DEPTH, ROWS, VARIANT, Pointer, floats, operand, place
from .simd import FLOAT, SimdVector

NARROW, PANEL_DEPTH = 16, 128
"""A product's columns are padded to a multiple of `NARROW`."""
PANEL_WIDTH = 64 if binding.get_host_cpu_features().get("avx512f") else NARROW
"""Six rows of this many floats fill most of the CPU's vector registers."""
IN_PLACE, PACKED = range(2)


def _tile(rows: int, width: int) -> Callable[..., None]:
    """One tile of `rows` by `width`. Each operand is an address and two strides.

    `terms` is a product's depth, how many products are summed, and the bytes from one's `a` to the
    next one's, and likewise for `b`.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        out, start, a, b, terms = (cgutils.unpack_tuple(builder, x) for x in args)
        depth, count, *jumps = terms
        number = depth.type

        def at(operand: list[Any], row: Any, column: Any = None) -> Any:
            offset = builder.mul(operand[1], number(row) if isinstance(row, int) else row)
            if column is not None:
                offset = builder.add(offset, builder.mul(operand[2], column))
            return builder.add(operand[0], builder.shl(offset, number(2)))

        sums = [cgutils.alloca_once(builder, ir.VectorType(FLOAT, width)) for _ in range(rows)]
        for row, total in enumerate(sums):
            builder.store(SimdVector.load(builder, at(start, row), width).value, total)
        with cgutils.for_range(builder, count) as term:
            a, b = (
                [builder.add(x[0], builder.mul(jump, term.index)), *x[1:]]
                for x, jump in zip((a, b), jumps, strict=True)
            )
            with cgutils.for_range(builder, depth) as k:
                right = SimdVector.load(builder, at(b, k.index), width)
                for row, total in enumerate(sums):
                    left = SimdVector.load(builder, at(a, row, k.index), 1).pick([0] * width)
                    builder.store(
                        (left * right + SimdVector(builder, builder.load(total))).value, total
                    )
        for row, total in enumerate(sums):
            SimdVector(builder, builder.load(total)).store(at(out, row))
            beside = builder.add(at(out, row), number(4 * width))  # The next panel writes there.
            emit_prefetch(builder, builder.inttoptr(beside, cgutils.voidptr_t))

    def typed(typing: Any, out: Any, start: Any, a: Any, b: Any, terms: Any) -> Any:
        return types.void(
            *[types.UniTuple(types.int64, 3)] * 4, types.UniTuple(types.int64, 4)
        ), generate

    tile: Callable[..., None] = intrinsic(typed)
    return tile


@inner_kernel
def _corner(matrix: tuple[int, int, int], row: Any, column: Any) -> tuple[int, int, int]:
    address, down, across = matrix
    return address + 4 * (row * down + column * across), down, across


def _panel(width: int) -> Callable[..., None]:
    """All rows of `width` columns."""
    six_rows, four_rows, one_row = (_tile(rows, width) for rows in (6, 4, 1))

    @inner_kernel
    def panel(out: Any, start: Any, a: Any, b: Any, rows: int, terms: Any) -> None:
        i = zero = np.int64(0)
        while i < rows:
            o, s, x = _corner(out, i, zero), _corner(start, i, zero), _corner(a, i, zero)
            if rows - i >= 6 and rows - i != 8:
                six_rows(o, s, x, b, terms)
                i += 6
            elif rows - i >= 4:
                four_rows(o, s, x, b, terms)
                i += 4
            else:
                one_row(o, s, x, b, terms)
                i += 1

    return panel


_wide_panel, _double_panel, _narrow_panel = map(_panel, (PANEL_WIDTH, 2 * NARROW, NARROW))


@inner_kernel
def _width(columns: int) -> int:
    """The width of the next panel, given how many columns are left."""
    if columns > PANEL_WIDTH - NARROW:
        return PANEL_WIDTH
    return 2 * NARROW if columns > NARROW else NARROW


@inner_kernel
def _multiply(out: Any, start: Any, a: Any, b: Any, rows: int, terms: Any, width: int) -> None:
    if width == PANEL_WIDTH:
        _wide_panel(out, start, a, b, rows, terms)
    elif width == NARROW:
        _narrow_panel(out, start, a, b, rows, terms)
    else:
        _double_panel(out, start, a, b, rows, terms)


@inner_kernel
def tiles(op: Pointer, sheet: int) -> None:
    """The rows of `out` and `start` have room for their padding. A fifth operand holds a panel."""
    out, start = operand(op, place(0), sheet), operand(op, place(1), sheet)
    a, b = operand(op, place(2), sheet), operand(op, place(3), sheet)
    room, zero = operand(op, place(4), sheet), np.int64(0)
    for k in range(0, op[DEPTH], PANEL_DEPTH):
        depth, j = min(PANEL_DEPTH, op[DEPTH] - k), zero
        while j < op[COLUMNS]:
            left = op[COLUMNS] - j
            width, panel = _width(left), _corner(b, k, j)
            if op[VARIANT] == PACKED:
                copy_floats(room, panel, depth, min(width, left))
                panel = room
            o, s = _corner(out, zero, j), _corner(out if k else start, zero, j)
            terms = depth, np.int64(1), zero, zero
            _multiply(o, s, _corner(a, zero, k), panel, op[ROWS], terms, width)
            j += width


@inner_kernel
def summed_tiles(op: Pointer, sheet: int) -> None:
    """A sum of `VARIANT` products. Two more operands are the second product's `a` and `b`."""
    out, start = operand(op, place(0), sheet), operand(op, place(1), sheet)
    a, b = operand(op, place(2), sheet), operand(op, place(3), sheet)
    terms = op[DEPTH], op[VARIANT], op[place(4)] - op[place(2)], op[place(5)] - op[place(3)]
    j = zero = np.int64(0)
    while j < op[COLUMNS]:
        width, o, s = _width(op[COLUMNS] - j), _corner(out, zero, j), _corner(start, zero, j)
        _multiply(o, s, a, _corner(b, zero, j), op[ROWS], terms, width)
        j += width


@inner_kernel
def dots(op: Pointer, sheet: int) -> None:
    """For few rows or few columns, where the rows of `a` and the columns of `b` are dense."""
    out, out_down, out_across = operand(op, place(0), sheet)
    start, start_down, start_across = operand(op, place(1), sheet)
    a, down, _ = operand(op, place(2), sheet)
    b, _, across = operand(op, place(3), sheet)
    depth, rows = op[DEPTH], op[ROWS]
    o, s = floats(out), floats(start)
    for j in range(op[COLUMNS]):
        y = floats(b + 4 * j * across)
        for i in range(rows):
            x, total = floats(a + 4 * i * down), np.float32(0)
            for k in range(depth):
                total += x[k] * y[k]
            o[i * out_down + j * out_across] = total + s[i * start_down + j * start_across]
