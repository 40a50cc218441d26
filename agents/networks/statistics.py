"""Running statistics that make an environment's units irrelevant.

The size of a quantity is measured as Σx² / Σ|x|. For dense data that is close to the standard
deviation. For data that is nearly always zero, such as a contact force or a sparse reward, it is
the size of the rare values, which the standard deviation would blow up the rarer they are.
"""

from collections.abc import Iterable

import numpy as np

from ...common.checks import whole
from ...common.compiled import kernel
from ...common.state import State
from .arrays import Array, HoldsArrays, array_kernel, astype, namespace

LIMIT = 10.0
"""Normalized readings are clipped to plus or minus this."""
MEAN, GAIN, _SQUARES, _SIZES, _GLITCHES = range(5)


class RunningStats(HoldsArrays):
    """Each column's mean and spread. One that has never changed is normalized to 0."""

    def __init__(self, columns: int) -> None:
        self.table, self.count = np.zeros((5, columns)), 0

    def add(self, rows: np.ndarray) -> None:
        _add(self.table, self.count, rows)
        self.count += len(rows)

    def normalize(self, rows: Array) -> Array:
        return astype(_standardize(rows, self.table[MEAN], self.table[GAIN]), "float32")

    def state(self) -> State:
        return {"count": self.count, "table": self.table}

    def restore(self, state: State) -> None:
        self.table[:] = np.reshape(state["table"], self.table.shape)
        self.count = whole("count", state["count"], 0)


class Background(HoldsArrays):
    """Each pixel's mean. What moves is a tiny part of most scenes, and stands out against it."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.sums, self.count = np.zeros(shape, np.int64), 0
        self.mean = np.zeros(shape, np.uint8)

    def add(self, images: np.ndarray) -> None:
        self.sums += images.sum(axis=0, dtype=np.int64)
        self.count += len(images)
        self.mean[:] = (self.sums + self.count // 2) // max(1, self.count)

    def subtract(self, images: Array) -> Array:
        """Each pixel's distance from its mean, which is a byte again."""
        xp = namespace(images)
        return xp.maximum(images, self.mean) - xp.minimum(images, self.mean)

    def state(self) -> State:
        return {"count": self.count, "sums": self.sums}

    def restore(self, state: State) -> None:
        self.sums[:] = np.reshape(state["sums"], self.sums.shape)
        self.count = whole("count", state["count"], 0)
        self.add(self.mean[None][:0])


class Rewards:
    """`scale` is the size of a typical reward that is not zero, or 1 until there has been one."""

    def __init__(self) -> None:
        self.squares = self.sizes = 0.0
        self.scale = 1.0

    def add(self, rewards: Iterable[float], clip: float) -> None:
        for reward in rewards:
            size = min(abs(reward), clip)
            self.squares += size * size
            self.sizes += size
        if self.squares:
            self.scale = self.squares / self.sizes

    def cover(self, returns: np.ndarray, steps: int) -> None:
        """Count the largest of these sums of `steps` rewards, if it is far beyond the scale."""
        largest = float(abs(returns).max())
        if not self.squares or largest > LIMIT * steps * self.scale:
            self.add([largest], largest)

    def state(self) -> State:
        return {"squares": self.squares, "sizes": self.sizes}

    def restore(self, state: State) -> None:
        self.squares, self.sizes, self.scale = float(state["squares"]), float(state["sizes"]), 1.0
        self.add([], 0)


@kernel
def _add(table: np.ndarray, count: int, rows: np.ndarray) -> None:
    if rows.shape[1] != table.shape[1]:
        raise ValueError("these values do not have their space's shape")
    for i in range(len(rows)):
        for j in range(table.shape[1]):
            seen, gap = count + i, rows[i, j] - table[MEAN, j]
            # A glitch lies 100 spreads away. Where such values are common, they are the signal.
            is_far = seen >= 30 and abs(gap) * table[_SIZES, j] > 80 * table[_SQUARES, j]
            if is_far and table[_GLITCHES, j] < 3 + seen / 1000:
                table[_GLITCHES, j] += 1
                continue
            table[MEAN, j] += gap / (seen + 1)
            gap = rows[i, j] - table[MEAN, j]
            table[_SQUARES, j] += gap * gap
            table[_SIZES, j] += abs(gap)
    for j in range(table.shape[1]):
        if table[_SQUARES, j] > 0:
            spread = 0.8 * table[_SQUARES, j] / table[_SIZES, j]  # Equal to a Gaussian's σ.
            # A flicker in a float's last bit is no signal, nor is what is left of a sum of 0.
            last_bit = 2.0**-23 if rows.itemsize == 4 else 2.0**-52
            table[GAIN, j] = 1 / max(spread, last_bit * abs(table[MEAN, j]), 1e-30)


@array_kernel
def _standardize(x: Array, mean: Array, gain: Array) -> Array:
    return ((x - mean) * gain).clip(-LIMIT, LIMIT)
