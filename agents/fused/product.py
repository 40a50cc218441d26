"""Matrix products for small layers.

BLAS first repacks both matrices, which is a third of the time of a 64×64 product. Here a block of
results stays in vector registers, and only one narrow panel is copied.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from ...common.compiled import vector_kernel

LANES = 16
MAX_DEPTH = 512
"""Past this inner dimension a panel no longer fits the nearest cache, and BLAS's blocking pays."""


def _tile(rows: int) -> Callable[[Any, Any, Any, int, int], None]:
    """`tile(out, a, b, i, j)` sets `out[i:i+rows, j:j+LANES] = a[i:i+rows] @ b`."""
    vector = ir.VectorType(ir.FloatType(), LANES)
    first_lane = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kinds, (i, j) = signature.args, args[3:]
        out, a, b = (context.make_array(kinds[n])(context, builder, args[n]) for n in range(3))
        indices = [builder.add(i, i.type(row)) for row in range(rows)]

        def pointer(n: int, array: Any, *index: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, kinds[n], array, index)

        def lanes(n: int, array: Any, *index: Any) -> Any:
            return builder.bitcast(pointer(n, array, *index), vector.as_pointer())

        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in indices]
        with cgutils.for_range(builder, builder.extract_value(b.shape, 0)) as k:
            right = builder.load(lanes(2, b, k.index, j.type(0)), align=4, typ=vector)
            for total, row in zip(sums, indices, strict=True):
                left = builder.load(pointer(1, a, row, k.index))
                left = builder.insert_element(vector(None), left, ir.IntType(32)(0))
                left = builder.shuffle_vector(left, left, first_lane)
                term = builder.fmul(left, right, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for total, row in zip(sums, indices, strict=True):
            builder.store(builder.load(total), lanes(0, out, row, j), align=4)

    def typed(typing: Any, out: Any, a: Any, b: Any, i: Any, j: Any) -> Any:
        return types.void(out, a, b, types.intp, types.intp), generate

    tile: Callable[[Any, Any, Any, int, int], None] = intrinsic(typed)
    return tile


_six_rows, _four_rows, _one_row = _tile(6), _tile(4), _tile(1)


@vector_kernel
def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`a @ b`, for float32."""
    out = np.empty((len(a), b.shape[1]), np.float32)
    multiply(a, b, out)
    return out


@vector_kernel
def multiply(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    rows, columns = out.shape
    if columns % LANES or rows < 4 or len(b) > MAX_DEPTH:
        np.dot(a, b, out)
        return
    panel = np.empty((len(b), LANES), np.float32)
    for j in range(0, columns, LANES):
        for k in range(len(b)):
            for lane in range(LANES):
                panel[k, lane] = b[k, np.uint64(j + lane)]
        i = 0
        while rows - i >= 6 and rows - i != 8:
            _six_rows(out, a, panel, i, j)
            i += 6
        while rows - i >= 4:
            _four_rows(out, a, panel, i, j)
            i += 4
        while i < rows:
            _one_row(out, a, panel, i, j)
            i += 1
