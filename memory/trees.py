"""Trees over the slots, which keep a sum or a maximum up to date in logarithmic time.

A tree is one flat array: the leaves, then each level above them, ending with the root. Nodes have
16 children, so a million leaves need five levels, and siblings share a cache line or two.
"""

from typing import Any

import numpy as np

from ..common.compiled import CACHE_LINE, aligned_zeros, kernel, prefetch

FAN = 16


class _Tree:
    def __init__(self, leaves: int, dtype: Any) -> None:
        starts = [0]
        while leaves > 1 or len(starts) == 1:
            leaves = -(-leaves // FAN)
            starts.append(starts[-1] + leaves * FAN)
        self.starts = np.array(starts)
        """Where each level begins in `nodes`."""
        self.nodes = aligned_zeros(starts[-1] + 1, dtype)

    @property
    def nbytes(self) -> int:
        return self.nodes.nbytes


class SumTree(_Tree):
    """Non-negative leaves, laid end to end on a line from 0 to `total`."""

    def __init__(self, leaves: int) -> None:
        super().__init__(leaves, np.float64)

    @property
    def total(self) -> float:
        return float(self.nodes[-1])

    def set(self, leaves: np.ndarray, value: float) -> None:
        self.nodes[leaves] = value
        resum(self.nodes, self.starts, leaves)

    def find(self, points: np.ndarray) -> np.ndarray:
        """The leaf under each point of the line. It is never a leaf of zero length."""
        _descend(found := np.zeros(len(points), np.int64), self.nodes, self.starts, points)
        return found


class MaxTree(_Tree):
    """Leaves that all begin at `lowest`, and the largest of them."""

    def __init__(self, leaves: int, lowest: float = 0.0) -> None:
        super().__init__(leaves, np.float32)
        if lowest:  # Untouched zeros take no RAM.
            self.nodes.fill(lowest)

    def set(self, leaves: np.ndarray, values: np.ndarray) -> None:
        _set_maxima(self.nodes, self.starts, leaves, values)

    def argmax(self) -> int:
        """The first of the largest leaves."""
        return _argmax(self.nodes, self.starts)


@kernel
def resum(nodes: np.ndarray, starts: np.ndarray, leaves: np.ndarray) -> None:
    """Recompute the ancestors of `leaves`.

    Adding the change to each ancestor would be quicker, but rounding errors would pile up until
    the tree led to empty slots, and a tree rebuilt on loading would differ from the one saved.
    """
    for level in range(1, len(starts)):
        done = -1
        for leaf in leaves:
            parent = leaf >> (4 * level)
            if parent != done:
                first = np.uint64(starts[level - 1] + parent * FAN)
                total = 0.0
                for child in range(FAN):
                    total += nodes[first + np.uint64(child)]
                nodes[starts[level] + parent] = total
                done = parent


@kernel
def _descend(found: np.ndarray, nodes: np.ndarray, starts: np.ndarray, points: np.ndarray) -> None:
    """Walk down from the root, the whole batch a level at a time so that cache misses overlap."""
    left = points.copy()
    edges = np.zeros(FAN + 1)
    for level in range(len(starts) - 2, -1, -1):
        for i in range(len(points)):
            first = starts[level] + found[i] * FAN
            passed, edge, point = 0, 0.0, left[i]
            for child in range(FAN):  # Counts instead of stopping early: no branch to mispredict.
                edge += nodes[np.uint64(first) + np.uint64(child)]
                edges[child + 1] = edge
                passed += edge <= point
            if passed == FAN:  # Rounding put the point at the very end.
                passed -= 1
                while passed > 0 and nodes[first + passed] == 0:
                    passed -= 1
            left[i] = point - edges[passed]
            found[i] = found[i] * FAN + passed
            if level > 0:
                prefetch(nodes, starts[level - 1] + found[i] * FAN, 0)
                prefetch(nodes, starts[level - 1] + found[i] * FAN, CACHE_LINE)


@kernel
def set_maximum(nodes: np.ndarray, starts: np.ndarray, leaf: int, value: np.float32) -> None:
    """Set one leaf of a MaxTree. Most changes stop at its parent."""
    old, nodes[leaf] = nodes[leaf], value
    for level in range(1, len(starts)):
        leaf //= FAN
        top = nodes[starts[level] + leaf]
        if value < top:
            if old < top:
                return
            first = starts[level - 1] + leaf * FAN
            for child in range(FAN):
                value = max(value, nodes[first + child])
        if value == top:
            return
        old, nodes[starts[level] + leaf] = top, value


@kernel
def _set_maxima(
    nodes: np.ndarray, starts: np.ndarray, leaves: np.ndarray, values: np.ndarray
) -> None:
    for i in range(len(leaves)):
        set_maximum(nodes, starts, leaves[i], np.float32(values[i]))


@kernel
def _argmax(nodes: np.ndarray, starts: np.ndarray) -> int:
    node = 0
    for level in range(len(starts) - 2, -1, -1):
        node *= FAN
        while nodes[starts[level] + node] != nodes[-1]:
            node += 1
    return node
