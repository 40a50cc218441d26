"""Convolutions as matrix products.

With the channels last, the pixels under one row of a filter lie side by side in RAM. So a
convolution is a sum of products, one for each row of the filter, and no patch need be copied.
The arguments are those of `torch.ops.aten.convolution` and of its backward pass.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from .matmul_lowering import sum_products
from .program import FLOAT, Program, require

_SHORT_LINE = 12
_CHANNELS_LAST = 0, 2, 3, 1


def convolve(
    program: Program,
    out: Tensor,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> None:
    _check(input, weight, dilation, transposed, groups)
    patches = _patches(_framed(program, input, padding), weight, stride)
    filters = program.dense(weight.permute(2, 3, 1, 0)).flatten(1, 2)
    out = out.permute(_CHANNELS_LAST)
    total = out if out.is_contiguous() else program.temporary(out.shape)
    start = torch.zeros(len(weight)) if bias is None else bias
    for sums, pixels in _sheets(total, patches):
        sum_products(program, sums, pixels.transpose(1, 2), filters, start)
    if total is not out:
        program.copy(out, total)


def convolve_back(
    program: Program,
    out: Any,
    grad_output: Tensor,
    input: Tensor,
    weight: Tensor,
    bias_sizes: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
    output_mask: Any,
) -> None:
    _check(input, weight, dilation, transposed, groups)
    grad_input, grad_weight, by_bias = out
    grads = program.dense(grad_output.permute(_CHANNELS_LAST))
    if grad_input is not None:
        total = _zeros(program, _frame_shape(input, padding))
        filters = program.dense(weight.permute(2, 0, 3, 1)).flatten(2)
        # Neighbouring patches overlap, so the rows of one product are of different images.
        lines = (x.movedim(0, 2) for x in (_patches(total, weight, stride), grads))
        for sums, grad in zip(*lines, strict=True):
            for row, weights in enumerate(filters):
                sum_products(program, sums[:, :, row], grad[:, None], weights, sums[:, :, row])
        program.copy(grad_input.permute(_CHANNELS_LAST), _inside(total, padding))
    if grad_weight is not None:
        total = _zeros(program, grad_weight.permute(2, 3, 1, 0).shape)
        patches = _patches(_framed(program, input, padding), weight, stride)
        for grad, pixels in _sheets(grads, patches):
            sums = total.flatten(1, 2)
            sum_products(program, sums, pixels.permute(2, 0, 3, 1), grad, sums)
        program.copy(grad_weight.permute(2, 3, 1, 0), total)
    if by_bias is not None:
        rows = grads.flatten(0, 2)
        ones = torch.ones(1, 1, 1, len(rows))
        sum_products(program, by_bias[None], ones, rows, torch.zeros(len(by_bias)))


def _check(input: Tensor, weight: Tensor, dilation: Any, transposed: bool, groups: int) -> None:
    require(input.dtype == weight.dtype == FLOAT and input.dim() == 4)
    require(set(dilation) == {1} and not transposed and groups == 1)


def _frame_shape(images: Tensor, padding: Any) -> tuple[int, ...]:
    count, channels, height, width = images.shape
    return count, height + 2 * padding[0], width + 2 * padding[-1], channels


def _inside(frame: Tensor, padding: Any) -> Tensor:
    top, left = padding[0], padding[-1]
    return frame[:, top : frame.shape[1] - top, left : frame.shape[2] - left]


def _framed(program: Program, images: Tensor, padding: Any) -> Tensor:
    """The images, contiguous, channels-last and zero-padded."""
    if not any(padding):
        return program.dense(images.permute(_CHANNELS_LAST))
    frame = _zeros(program, _frame_shape(images, padding))
    program.copy(_inside(frame, padding), images.permute(_CHANNELS_LAST))
    return frame


def _patches(frame: Tensor, weight: Tensor, stride: Any) -> Tensor:
    """A view: (image, y, x, the filter's row, the numbers under that row)."""
    (_, channels, height, width), lines = weight.shape, frame.flatten(2)
    return lines.unfold(2, width * channels, stride[-1] * channels).unfold(1, height, stride[0]).mT


def _sheets(*grids: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """One image at a time, which the cache holds. Narrow ones go line by line, all together."""
    count, _, width = grids[0].shape[:3]
    together = width < min(count, _SHORT_LINE)
    return zip(*(x.movedim(0, 2) if together else x for x in grids), strict=True)


def _zeros(program: Program, shape: Any) -> Tensor:
    program.copy(found := program.temporary(shape), torch.zeros(()))
    return found
