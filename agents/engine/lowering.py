"""Lowering torch's operations to instructions. One without a kernel stays a call to torch."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .convolutions import convolve, convolve_back
from .decompositions import DECOMPOSITIONS
from .kernels import instruction as code
from .kernels.formulas import FORMULAS
from .kernels.rows import LARGEST, SMALLEST
from .matmul_lowering import product
from .program import FLOAT, INT, NoKernelError, Program, require
from .recording import Call, Recorder, storage_id, tensors

_CONSTANTS = {
    "zeros", "ones", "full", "scalar_tensor", "zeros_like", "ones_like", "full_like",
    "new_zeros", "new_ones", "new_full", "arange", "linspace", "eye",
}  # fmt: skip
_UNWRITTEN = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_PLACEMENT = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}
"""Arguments whose whole effect shows in the output's type and strides."""


def lower(program: Program, call: Call) -> None:
    name = call.operation.overloadpacket.__name__.removesuffix("_")
    if call.operation.namespace == "aten" and all(x.numel() for x in tensors(call[1:3])):
        for way in (_constant, _formula, _kernel, _decompose):
            known = len(program.steps)
            with contextlib.suppress(NoKernelError):
                return way(program, name, call)
            del program.steps[known:]
    return program.steps.append(call)


def _arguments(call: Call, function: Callable[..., Any] | None, skip: int = 0) -> dict[str, Any]:
    """The call's arguments by name, if `function` takes all that are not at their default."""
    if function is None:
        raise NoKernelError
    wanted = function.__code__.co_varnames[skip : function.__code__.co_argcount]
    found = {}
    for n, argument in enumerate(call.operation._schema.arguments):
        name, default = argument.name, argument.default_value
        value = call.args[n] if n < len(call.args) else call.kwargs.get(name, default)
        if name in wanted:
            found[name] = value
        elif name == "reduction":  # Formulas are for single elements.
            require(value == 0)
        elif name not in _PLACEMENT:
            require(not isinstance(value, Tensor) and value == default)
    required = wanted[: len(wanted) - len(function.__defaults__ or ())]
    require(found.keys() >= set(required))
    return found


def _constant(program: Program, name: str, call: Call) -> None:
    if name not in _UNWRITTEN:
        require(name in _CONSTANTS and not call.operation._schema.is_mutable)
        require(name.endswith("_like") or name.startswith("new_") or not [*tensors(call[1:3])])
        value = call.operation(*call.args, **call.kwargs)
        same = name not in ("arange", "linspace", "eye")
        require(value.numel())
        program.copy(call.out, value.as_strided((), ()).clone() if same else value)


def _formula(program: Program, name: str, call: Call) -> None:
    given = _arguments(call, FORMULAS.get(name))
    order = FORMULAS[name].__code__.co_varnames[: len(given)]
    program.each(name, call.out, *(given[key] for key in order))


def _kernel(program: Program, name: str, call: Call) -> None:
    given = _arguments(call, _KERNELS.get(name), skip=2)
    _KERNELS[name](program, call.out, **given)


def _decompose(program: Program, name: str, call: Call) -> None:
    given = _arguments(call, DECOMPOSITIONS.get(name))
    dtype = torch.bool if name.startswith("bitwise") else FLOAT
    require(all(x.dtype == dtype for x in tensors(call[1:3])))
    require(all(x.dtype in (FLOAT, torch.bool) for x in tensors(call.out)))
    with Recorder(program.temporaries) as recorder:
        program.kept.append(recorder.calls)
        found = DECOMPOSITIONS[name](**given)
    # One that comes back as itself would be decomposed for ever.
    require(not any(_same_call(inner, call) for inner in recorder.calls))
    for inner in recorder.calls:
        lower(program, inner)
    for out, value in zip(tensors(call.out), tensors(found), strict=False):
        program.copy(out, value)


def _same_call(a: Call, b: Call) -> bool:
    def outline(call: Call) -> Any:
        return call.operation, [x.dtype if isinstance(x, Tensor) else x for x in call.args]

    return bool(outline(a) == outline(b))


def _rows(program: Program, x: Tensor, dim: Any) -> Tensor:
    """`x` as (sheets, rows, columns), with the axes `dim` as its columns."""
    require(x.dtype == FLOAT)
    listed = [dim] if isinstance(dim, int) else dim or range(x.dim())
    axes = sorted(axis % x.dim() for axis in listed) if x.dim() else []
    count = math.prod(x.shape[axis] for axis in axes)
    if axes and axes[-1] - axes[0] >= len(axes):
        x = x.movedim(axes, list(range(-len(axes), 0)))
    elif axes and (inner := math.prod(x.shape[axes[-1] + 1 :])) > 1:
        return program.dense(x).view(-1, count, inner).mT
    return program.dense(x).view(1, -1, count)


def _sum(program: Program, out: Tensor, self: Tensor, dim: Any = None, keepdim: Any = None) -> None:
    require(out.dtype == FLOAT and out.is_contiguous())
    rows = _rows(program, self, dim)
    if rows.shape[2] == 1:
        return program.copy(out.view(rows.shape), rows)
    return program.emit(code.SUM, rows.shape, out.view(*rows.shape[:2], 1), rows)


def _extreme(variant: int) -> Callable[..., None]:
    def emit(
        program: Program, out: Any, self: Tensor, dim: Any = None, keepdim: Any = None
    ) -> None:
        require(all(x.is_contiguous() for x in tensors(out)))
        rows, wanted = _rows(program, self, dim), {x.dtype: x for x in tensors(out)}
        shape = *rows.shape[:2], 1
        both = (wanted[t] if t in wanted else program.temporary(shape, t) for t in (FLOAT, INT))
        program.emit(
            code.EXTREME, rows.shape, *(x.view(shape) for x in both), rows, variant=variant
        )

    return emit


def _pick(kind: int, program: Program, picked: Tensor, table: Tensor, dim: int, index: Any) -> None:
    require(picked.dtype == table.dtype == FLOAT and index.dtype == INT)
    require(1 <= index.dim() == table.dim() == picked.dim() <= 3)
    operands = [x.movedim(dim, -1) for x in (picked, table, index)]
    program.emit(kind, operands[2].shape, *operands, depth=table.shape[dim])


def _scatter_add(
    program: Program, out: Tensor, self: Tensor, dim: int, index: Tensor, src: Tensor
) -> None:
    require(storage_id(out) != storage_id(src))
    program.copy(out, self)
    _pick(code.SCATTER_ADD, program, src, out, dim, index)


def _join(program: Program, out: Tensor, tensors: list[Tensor], dim: int) -> None:
    if out.dim() > tensors[0].dim():  # A stack.
        tensors = [x.unsqueeze(dim) for x in tensors]
    for place, x in zip(
        torch.split(out, [x.shape[dim] for x in tensors], dim), tensors, strict=True
    ):
        program.copy(place, x)


def _fill(program: Program, out: Tensor, self: Any, value: Any = 0) -> None:
    program.copy(out, value if isinstance(value, Tensor) else out.new_full((), value))


def _embed(program: Program, out: Tensor, place: Tensor, part: Tensor) -> None:
    _fill(program, out, None)
    program.copy(place, part)


def _count(program: Program, out: Tensor, self: Tensor, other: Any) -> None:
    require(out.dtype == INT and out.numel() == 1 and type(other) is int)
    program.copy(out, self)
    program.emit(code.COUNT, (), out.view(()), depth=other)


def _affine(program: Program, given: Tensor | None, size: int, otherwise: float) -> Tensor:
    return torch.full((size,), otherwise) if given is None else program.dense(given).view(-1)


def _layer_norm(
    program: Program,
    out: Any,
    input: Tensor,
    normalized_shape: Any,
    weight: Any,
    bias: Any,
    eps: float,
) -> None:
    require(all(x.dtype == FLOAT and x.is_contiguous() for x in out))
    x = program.dense(input).view(-1, size := math.prod(normalized_shape))
    affine = _affine(program, weight, size, 1.0), _affine(program, bias, size, 0.0)
    program.emit(
        code.NORM, x.shape, *(y.view(len(x), -1) for y in out), x, *affine, torch.tensor(eps)
    )


def _layer_norm_back(
    program: Program,
    out: Any,
    grad_out: Tensor,
    input: Tensor,
    normalized_shape: Any,
    mean: Tensor,
    rstd: Tensor,
    weight: Any,
    bias: Any,
    output_mask: Any,
) -> None:
    require(all(x.dtype == FLOAT and x.is_contiguous() for x in tensors(out)))
    size = math.prod(normalized_shape)
    grad, x = (program.dense(y).view(-1, size) for y in (grad_out, input))
    grad_input, grad_weight = (
        program.temporary(shape) if found is None else found.view(shape)
        for found, shape in zip(out, (x.shape, (size,)), strict=False)
    )
    _fill(program, grad_weight, None)
    known = *(program.dense(y).view(-1) for y in (mean, rstd)), _affine(program, weight, size, 1.0)
    program.emit(code.NORM_BACK, x.shape, grad_input, grad_weight, grad, x, *known)
    if out[2] is not None:
        _sum(program, out[2], grad, 0)


def _add_product(program: Program, out: Tensor, a: Tensor, b: Tensor, start: Tensor) -> None:
    require(storage_id(out) not in (storage_id(a), storage_id(b), storage_id(start)))
    product(program, out, a, b, start)


_KERNELS: dict[str, Callable[..., None]] = {
    "copy": lambda program, out, self, src: program.copy(out, src),
    "clone": lambda program, out, self: program.copy(out, self),
    "_to_copy": lambda program, out, self: program.copy(out, self),
    "fill": _fill,
    "zero": _fill,
    "cat": _join,
    "stack": _join,
    "select_backward": lambda program, out, grad_output, input_sizes, dim, index: _embed(
        program, out, out.select(dim, index), grad_output
    ),
    "slice_backward": lambda program, out, grad_output, input_sizes, dim, start, end, step: _embed(
        program, out, torch.ops.aten.slice(out, dim, start, end, step), grad_output
    ),
    "add": _count,
    "mm": lambda program, out, self, mat2: product(program, out, self, mat2, None),
    "bmm": lambda program, out, self, mat2: product(program, out, self, mat2, None),
    "addmm": lambda program, out, self, mat1, mat2: _add_product(program, out, mat1, mat2, self),
    "baddbmm": lambda program, out, self, batch1, batch2: _add_product(
        program, out, batch1, batch2, self
    ),
    "convolution": convolve,
    "convolution_backward": convolve_back,
    "sum": _sum,
    **dict.fromkeys(("max", "amax", "argmax"), _extreme(LARGEST)),
    **dict.fromkeys(("min", "amin", "argmin"), _extreme(SMALLEST)),
    "gather": lambda program, out, self, dim, index: _pick(
        code.GATHER, program, out, self, dim, index
    ),
    "scatter_add": _scatter_add,
    "native_layer_norm": _layer_norm,
    "native_layer_norm_backward": _layer_norm_back,
}
