"""Copies between any strides, and between the types that an update uses."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from ....common.compiled import inner_kernel
from .instruction import COLUMNS, ROWS, VARIANT, Pointer, floats, integers, octets, operand, place
from .simd import SimdVector

BYTE_TO_FLOAT, INT_TO_FLOAT, FLOAT_TO_TRUTH, BYTE_TO_BYTE, INT_TO_INT = range(5)
_BLOCK = 8


def _block(turned: bool) -> Callable[[int, int, int, int], None]:
    """`block(out, out's row stride, source, source's)` copies 8×8 floats, transposed or not."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def row(address: Any, stride: Any, n: int) -> Any:
            return builder.add(address, builder.mul(stride, stride.type(4 * n)))

        rows = [SimdVector.load(builder, row(args[2], args[3], n), _BLOCK) for n in range(_BLOCK)]
        # Interleave single floats, then pairs, then halves: each is one instruction on most CPUs.
        for gap, low, high in _INTERLEAVINGS if turned else ():
            for n in (n for n in range(_BLOCK) if not n & gap):
                a, b = rows[n], rows[n + gap]
                rows[n], rows[n + gap] = a.pick(low, b), a.pick(high, b)
        for n, found in zip((0, 2, 1, 3, 4, 6, 5, 7) if turned else range(8), rows, strict=True):
            found.store(row(args[0], args[1], n))

    def typed(typing: Any, out: Any, down: Any, source: Any, stride: Any) -> Any:
        return types.void(*[types.int64] * 4), generate

    block: Callable[[int, int, int, int], None] = intrinsic(typed)
    return block


_INTERLEAVINGS = (
    (1, [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
    (2, [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
    (4, [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
)
_straight, _turned = _block(False), _block(True)


@inner_kernel
def copy_floats(
    out: tuple[int, int, int], source: tuple[int, int, int], rows: int, columns: int
) -> None:
    (to, to_down, to_across), (at, down, across) = out, source
    done = 0
    if to_across == 1 and (across == 1 or down == 1) and rows % _BLOCK == 0:
        done = columns - columns % _BLOCK
        for i in range(0, rows, _BLOCK):
            for j in range(0, done, _BLOCK):
                corner, start = to + 4 * (i * to_down + j), at + 4 * (i * down + j * across)
                if across == 1:
                    _straight(corner, to_down, start, down)
                else:
                    _turned(corner, to_down, start, across)
    o, x = floats(to), floats(at)
    if columns - done < _BLOCK:
        for j in range(done, columns):
            for i in range(rows):
                o[i * to_down + j * to_across] = x[i * down + j * across]
        return
    for i in range(rows):
        if to_across == 1 and across == 0:
            value = x[i * down]
            for j in range(columns):
                o[i * to_down + j] = value
        elif to_across == 1 and across == 1:
            for j in range(columns):
                o[i * to_down + j] = x[i * down + j]
        else:
            for j in range(columns):
                o[i * to_down + j * to_across] = x[i * down + j * across]


@inner_kernel
def copy(op: Pointer, sheet: int) -> None:
    copy_floats(operand(op, place(0), sheet), operand(op, place(1), sheet), op[ROWS], op[COLUMNS])


@inner_kernel
def convert(op: Pointer, sheet: int) -> None:
    to, to_down, to_across = operand(op, place(0), sheet)
    at, down, across = operand(op, place(1), sheet)
    variant, columns = op[VARIANT], op[COLUMNS]
    if variant == BYTE_TO_FLOAT and op[ROWS] == to_across == 4 and to_down == across == 1:
        for j in range(columns):  # Four frames become channels. A constant count is vectorized.
            for i in range(4):
                floats(to)[4 * j + i] = np.float32(octets(at)[i * down + j])
        return
    for i in range(op[ROWS]):
        o, x = i * to_down, i * down
        if variant == BYTE_TO_FLOAT and to_across == across == 1:
            for j in range(columns):
                floats(to)[o + j] = np.float32(octets(at)[x + j])
        elif variant == FLOAT_TO_TRUTH and to_across == across == 1:
            for j in range(columns):
                octets(to)[o + j] = floats(at)[x + j] != 0
        elif variant == BYTE_TO_FLOAT:
            for j in range(columns):
                floats(to)[o + j * to_across] = np.float32(octets(at)[x + j * across])
        else:
            for _ in range(columns):
                if variant == INT_TO_FLOAT:
                    floats(to)[o] = np.float32(integers(at)[x])
                elif variant == FLOAT_TO_TRUTH:
                    octets(to)[o] = floats(at)[x] != 0
                elif variant == BYTE_TO_BYTE:
                    octets(to)[o] = octets(at)[x]
                else:
                    integers(to)[o] = integers(at)[x]
                o, x = o + to_across, x + across
