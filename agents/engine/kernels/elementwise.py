"""The loop that applies one of `FORMULAS` to every element."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from ....common.compiled import inner_kernel
from .formulas import FORMULAS
from .instruction import COLUMNS, OPERANDS, ROWS, VARIANT, Pointer
from .simd import FLOAT, SimdVector

LANES = 16


def _emit(
    builder: Any, op: Any, sheet: Any, formula: Callable[..., SimdVector], spare: list[Any]
) -> None:
    """A column stride is 1, or 0 for one number a row, which is first repeated in `spare`."""
    number = sheet.type

    def field(index: int) -> Any:
        return builder.load(builder.gep(op, [number(index)]))

    def advanced(address: Any, count: Any, stride: Any) -> Any:
        return builder.add(address, builder.mul(count, stride))

    columns, operands = field(COLUMNS), []
    for at in range(OPERANDS, OPERANDS + 4 * (1 + formula.__code__.co_argcount), 4):
        strides = (builder.shl(field(at + axis), number(2)) for axis in (2, 3))
        operands.append((advanced(field(at), sheet, field(at + 1)), *strides))
    whole = builder.and_(columns, number(-LANES))
    with cgutils.for_range(builder, field(ROWS)) as row:
        out, *inputs = (advanced(start, row.index, down) for start, down, _ in operands)
        steps = [across for _, _, across in operands[1:]]
        for n, step in enumerate(steps):
            SimdVector.load(builder, inputs[n], 1).pick([0] * LANES).store(spare[n])
            inputs[n] = builder.select(cgutils.is_null(builder, step), spare[n], inputs[n])
        for start, stop, count in ((number(0), whole, LANES), (whole, columns, 1)):
            with cgutils.for_range_slice(builder, start, stop, number(count)) as (column, _):
                addresses = (advanced(x, column, y) for x, y in zip(inputs, steps, strict=True))
                found = formula(
                    *(SimdVector.load(builder, address, count) for address in addresses)
                )
                found.store(advanced(out, column, number(4)))


def _apply(typing: Any, op: Any, sheet: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        op, sheet = args
        slots = (cgutils.alloca_once(builder, ir.VectorType(FLOAT, LANES)) for _ in range(6))
        spare = [builder.ptrtoint(slot, sheet.type) for slot in slots]
        done = builder.append_basic_block()
        switch = builder.switch(builder.load(builder.gep(op, [sheet.type(VARIANT)])), done)
        for variant, formula in enumerate(FORMULAS.values()):
            switch.add_case(variant, case := builder.append_basic_block())
            builder.position_at_end(case)
            _emit(builder, op, sheet, formula, spare)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(op, types.int64), generate


_apply_formula: Callable[[Pointer, int], None] = intrinsic(_apply)


@inner_kernel
def each(op: Pointer, sheet: int) -> None:
    _apply_formula(op, sheet)
