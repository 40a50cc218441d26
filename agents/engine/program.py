"""A list of instructions, and the ways to add one. Shapes, strides and types are checked here."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .kernels import copies
from .kernels import instruction as code
from .kernels.elementwise import LANES
from .kernels.formulas import FORMULAS
from .recording import Call, storage_id

FLOAT, INT, BOOL, BYTE = torch.float32, torch.int64, torch.bool, torch.uint8
_CONVERSIONS = {
    (FLOAT, BYTE): copies.BYTE_TO_FLOAT,
    (FLOAT, BOOL): copies.BYTE_TO_FLOAT,
    (FLOAT, INT): copies.INT_TO_FLOAT,
    (BOOL, FLOAT): copies.FLOAT_TO_TRUTH,
    (BOOL, BOOL): copies.BYTE_TO_BYTE,
    (BYTE, BYTE): copies.BYTE_TO_BYTE,
    (INT, INT): copies.INT_TO_INT,
}
_VARIANTS = {name: variant for variant, name in enumerate(FORMULAS)}


class NoKernelError(Exception):
    """This operation has to go through torch."""


def require(condition: object) -> None:
    if not condition:
        raise NoKernelError


class Instruction(NamedTuple):
    code: int
    variant: int
    shape: Sequence[int]
    depth: int
    operands: Sequence[Tensor]
    """Views with three axes: batch, rows and columns."""


class Program:
    def __init__(self, temporaries: set[int]) -> None:
        self.steps: list[Instruction | Call] = []
        """A `Call` goes through torch."""
        self.temporaries = temporaries
        self.kept: list[Any] = []
        """Every temporary stays alive, so that no storage id is ever reused."""

    def emit(
        self, kind: int, shape: Sequence[int], *operands: Tensor, variant: int = 0, depth: int = 0
    ) -> None:
        """Leading axes of size 1 are added to the shape and to the operands."""
        padded = [x[(None,) * (3 - x.dim())] if x.dim() < 3 else x for x in operands]
        self.steps.append(Instruction(kind, variant, (1, 1, 1, *shape)[-3:], depth, padded))

    def temporary(self, shape: Sequence[int], dtype: torch.dtype = FLOAT) -> Tensor:
        self.kept.append(tensor := torch.empty(tuple(shape), dtype=dtype))
        self.temporaries.add(storage_id(tensor))
        return tensor

    def dense(self, x: Tensor) -> Tensor:
        """`x` as contiguous float32."""
        if x.dtype == FLOAT and x.is_contiguous():
            return x
        self.copy(found := self.temporary(x.shape), x)
        return found

    def copy(self, out: Tensor, source: Tensor) -> None:
        """`out[...] = source`."""
        types = out.dtype, source.dtype
        require(types == (FLOAT, FLOAT) or types in _CONVERSIONS)
        require(not overlap(out, source))
        out, source = _merge_axes(_in_memory_order([out, source.expand(out.shape)]))
        if out.dim() > 3:
            require(len(out) <= 256)
            for pair in zip(out, source, strict=True):
                self.copy(*pair)
        elif types == (FLOAT, FLOAT):
            self.emit(code.COPY, out.shape, out, source)
        else:
            if out.dim() > 1 and out.shape[-1] < min(LANES, out.shape[-2]):
                out, source = out.mT, source.mT  # The longer loop goes inside.
            self.emit(code.CONVERT, out.shape, out, source, variant=_CONVERSIONS[types])

    def each(self, formula: str, out: Tensor, *inputs: Tensor | float) -> None:
        """`out[...] = formula(*inputs)`, worked out in float32."""
        require(out.dtype == FLOAT or (out.dtype == BOOL and all(map(_fits_float, inputs))))
        given = (self._floats(x, out).expand(out.shape) for x in inputs)
        target, *sources = _in_memory_order([out, *given])
        result = target if target.dtype == FLOAT else self.temporary(target.shape)
        if not _runs_along_rows(operands := _merge_axes([result, *sources])):
            result = result if result.is_contiguous() else self.temporary(target.shape)
            sources = [self.dense(x) if _varies(x) else x for x in sources]
            operands = _merge_axes([result, *sources])
        self.emit(code.EACH, operands[0].shape, *operands, variant=_VARIANTS[formula])
        if result is not target:
            self.copy(target, result)

    def _floats(self, x: Any, out: Tensor) -> Tensor:
        if not isinstance(x, Tensor):
            require(isinstance(x, bool | int | float))
            return torch.tensor(x, dtype=FLOAT)
        require(not overlap(out, x))
        return x if x.dtype == FLOAT else self.dense(x)


def _fits_float(x: Tensor | float) -> bool:
    if isinstance(x, Tensor):
        return x.dtype not in (INT, BYTE)  # Torch wraps a number that it compares with bytes.
    return not isinstance(x, int) or abs(x) <= 2**24


def _varies(x: Tensor) -> bool:
    return any(stride and size > 1 for stride, size in zip(x.stride(), x.shape, strict=True))


def overlap(out: Tensor, x: Tensor) -> bool:
    """Whether writing `out` might change an element of `x` before that is read."""
    if storage_id(out) != storage_id(x):
        return False
    ours, theirs = ((t.data_ptr(), t.shape, t.stride(), t.dtype) for t in (out, x))
    return ours != theirs and out.data_ptr() < _end(x) and x.data_ptr() < _end(out)


def _end(x: Tensor) -> int:
    last = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    return x.data_ptr() + (last + 1) * x.element_size()


def _in_memory_order(operands: list[Tensor]) -> list[Tensor]:
    """Permute all operands into the memory order of the first."""
    if operands[0].is_contiguous():
        return operands
    order = sorted(range(operands[0].dim()), key=lambda axis: -operands[0].stride()[axis])
    return [x.permute(order) for x in operands]


def _merge_axes(operands: list[Tensor]) -> list[Tensor]:
    """Views of the same elements with as few axes as possible, but at least one."""
    sizes: list[int] = []
    strides: list[tuple[int, ...]] = []
    for size, *steps in zip(operands[0].shape, *(x.stride() for x in operands), strict=True):
        if size == 1:
            continue
        if sizes and strides[-1] == tuple(size * step for step in steps):
            size *= sizes.pop()
            strides.pop()
        sizes.append(size)
        strides.append(tuple(steps))
    if not sizes:
        sizes, strides = [1], [(1,) * len(operands)]
    return [x.as_strided(sizes, [step[n] for step in strides]) for n, x in enumerate(operands)]


def _runs_along_rows(operands: list[Tensor]) -> bool:
    out, *sources = operands
    long_enough = out.dim() == 1 or (out.dim() <= 3 and out.shape[-1] >= LANES)
    return long_enough and out.stride(-1) == 1 and all(x.stride(-1) <= 1 for x in sources)
