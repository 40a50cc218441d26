"""How an instruction is laid out: one row of int64.

It has a code, a variant of that code, a shape of (sheets, rows, columns), a depth, and then its
operands, of which the first is the output. An operand is an address, the bytes from one sheet to
the next, and the elements from one row and from one column to the next. A kernel does one sheet.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic

from ....common.compiled import inner_kernel

CODE, VARIANT, SHEETS, ROWS, COLUMNS, DEPTH, OPERANDS = range(7)
MAX_OPERANDS = 7
WIDTH = OPERANDS + 4 * MAX_OPERANDS

(
    EACH, COPY, CONVERT, TILES, DOTS, SUM, EXTREME, GATHER, SCATTER_ADD, NORM, NORM_BACK, COUNT,
    SUMMED_TILES,
) = range(13)  # fmt: skip

Pointer = Any
"""In a kernel, a pointer is indexed like a vector."""


def _pointer_to(element: Any) -> Callable[[int], Pointer]:
    kind = types.CPointer(element)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(kind))

    cast: Callable[[int], Pointer] = intrinsic(lambda typing, at: (kind(types.int64), generate))
    return cast


floats, integers, octets = map(_pointer_to, (types.float32, types.int64, types.uint8))


@inner_kernel
def operand(op: Pointer, at: int, sheet: int) -> tuple[int, int, int]:
    """The address of an operand's sheet, and its two strides. `at` is from `place`."""
    return op[at] + sheet * op[at + 1], op[at + 2], op[at + 3]


def _place(typing: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (n,) = args
        return builder.add(builder.mul(n, n.type(4)), n.type(OPERANDS))

    return types.int64(types.int64), generate


place: Callable[[int], int] = intrinsic(_place)
"""Where an operand begins. Given a plain 0, 1 or 2, Numba would compile `operand` for each."""
