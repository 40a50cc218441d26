"""Kernels that work along rows: sums, extremes, gather and scatter, and layer normalisation."""

import math

import numpy as np

from ....common.compiled import inner_kernel
from .instruction import COLUMNS, DEPTH, ROWS, VARIANT, Pointer, floats, integers, operand, place

LARGEST, SMALLEST = range(2)


@inner_kernel
def total(op: Pointer, sheet: int) -> None:
    """The sum of each row. Either the rows are dense, or the columns and the output are."""
    o = floats(operand(op, place(0), sheet)[0])
    at, down, across = operand(op, place(1), sheet)
    x, rows, columns = floats(at), op[ROWS], op[COLUMNS]
    if across == 1:
        for i in range(rows):
            found = np.float32(0)
            for j in range(columns):
                found += x[i * down + j]
            o[i] = found
        return
    for i in range(rows):
        o[i] = 0
    for j in range(0, columns - 3, 4):  # Four at a time, to read and write the output less often.
        first = j * across
        for i in range(rows):
            pair = x[first + i] + x[first + across + i]
            o[i] += pair + x[first + 2 * across + i] + x[first + 3 * across + i]
    for j in range(columns - columns % 4, columns):
        for i in range(rows):
            o[i] += x[j * across + i]


@inner_kernel
def extreme(op: Pointer, sheet: int) -> None:
    """Each row's first largest or smallest value and its index, or else its first NaN."""
    values = floats(operand(op, place(0), sheet)[0])
    indices = integers(operand(op, place(1), sheet)[0])
    at, down, across = operand(op, place(2), sheet)
    x, direction = floats(at), np.float32(1 if op[VARIANT] == LARGEST else -1)
    for i in range(op[ROWS]):
        best, found = 0, x[i * down] * direction
        for j in range(1, op[COLUMNS]):
            value = x[i * down + j * across] * direction
            better = (not value <= found) & (found == found)
            best, found = j if better else best, value if better else found
        values[i], indices[i] = found * direction, best


@inner_kernel
def pick(op: Pointer, sheet: int, scatter: bool) -> bool:
    """`picked[i, j] = table[i, index[i, j]]`, or the reverse as a sum. False for a bad index."""
    picked, picked_down, picked_across = operand(op, place(0), sheet)
    table, table_down, table_across = operand(op, place(1), sheet)
    index, down, across = operand(op, place(2), sheet)
    for i in range(op[ROWS]):
        for j in range(op[COLUMNS]):
            column = integers(index)[i * down + j * across]
            if not 0 <= column < op[DEPTH]:
                return False
            here, there = (
                i * picked_down + j * picked_across,
                i * table_down + column * table_across,
            )
            if scatter:
                floats(table)[there] += floats(picked)[here]
            else:
                floats(picked)[here] = floats(table)[there]
    return True


@inner_kernel
def norm(op: Pointer, sheet: int) -> None:
    """Layer normalisation of dense rows. It also writes their means and inverse deviations."""
    out, means, scales = floats(op[place(0)]), floats(op[place(1)]), floats(op[place(2)])
    x, weight, bias = floats(op[place(3)]), floats(op[place(4)]), floats(op[place(5)])
    epsilon, n = floats(op[place(6)])[0], op[COLUMNS]
    share = np.float32(1 / n)
    # A pass at a time, so that the CPU can work on several rows at once.
    for i in range(op[ROWS]):
        mean = np.float32(0)
        for j in range(n):
            mean += x[i * n + j]
        means[i] = mean * share
    for i in range(op[ROWS]):
        mean, spread = means[i], np.float32(0)
        for j in range(n):
            spread += (x[i * n + j] - mean) * (x[i * n + j] - mean)
        scales[i] = np.float32(1) / math.sqrt(spread * share + epsilon)
    for i in range(op[ROWS]):
        mean, scale = means[i], scales[i]
        for j in range(n):
            out[i * n + j] = (x[i * n + j] - mean) * scale * weight[j] + bias[j]


@inner_kernel
def norm_back(op: Pointer, sheet: int) -> None:
    """Layer normalisation's backward pass. The weights' gradient is added to operand two."""
    out, by_weight, grad = floats(op[place(0)]), floats(op[place(1)]), floats(op[place(2)])
    x, means, scales = floats(op[place(3)]), floats(op[place(4)]), floats(op[place(5)])
    weight, n = floats(op[place(6)]), op[COLUMNS]
    share = np.float32(1 / n)
    for i in range(op[ROWS]):
        mean, scale, level, tilt = means[i], scales[i], np.float32(0), np.float32(0)
        for j in range(n):
            level += grad[i * n + j] * weight[j]
            tilt += grad[i * n + j] * weight[j] * (x[i * n + j] - mean)
        level, tilt = level * share, tilt * share * scale
        for j in range(n):
            normal = (x[i * n + j] - mean) * scale
            by_weight[j] += grad[i * n + j] * normal
            out[i * n + j] = scale * (grad[i * n + j] * weight[j] - level - normal * tilt)
