"""Running statistics that make an environment's units, offsets and glitches irrelevant.

The size of a quantity is measured as Σx² / Σ|x|. For dense data that is close to the standard
deviation. For data that is nearly always zero, such as a contact force or a sparse reward, it is
the size of the rare values, which the standard deviation would blow up the rarer they are.

Values beyond a *fence* are outliers, and are not counted. Now and then the fence is set anew from
a random sample. If outliers had been counted by then, the sums start again. After the first
`SETTLED` values a fence only widens, since a good policy holds much of what it sees nearly still.

A reading's outliers may be glitches around a signal, or a rare signal among a sensor's noise. So
they are measured too, and the normalized reading resolves both scales.
"""

import math

import numpy as np

from ...common.checks import whole
from ...common.compiled import kernel
from ...common.state import State
from .arrays import Array, HoldsArrays, clip, column_kernel, namespace

LIMIT = 10.0
"""Normalized readings are clipped to plus or minus this."""
MEAN, GAIN, _SQUARES, _SIZES, _FENCE, _FAR_GAIN, _FAR_SQUARES, _FAR_SIZES = range(8)
_NEAR_LIMIT = 3.0
"""In a reading with outliers, the ordinary values are clipped to this."""
SAMPLED, _FEWEST = 256, 16
SETTLED, MOST, _LEAP = 1024, 0.8, 10


class RunningStats(HoldsArrays):
    """Each column's mean and spread. One that has never changed is normalized to 0."""

    def __init__(self, columns: int) -> None:
        self.table, self.count = np.zeros((8, columns)), 0
        self.table[_FENCE] = np.inf
        self.sample, self.sampled = np.zeros((min(SAMPLED, 2**21 // columns + 1), columns)), 0

    def add(self, rows: np.ndarray) -> None:
        _add(self.table, self.count, rows, self.sample, self.sampled)
        before = self.sampled
        self.count, self.sampled = self.count + len(rows), before + len(rows)
        if is_due(before, self.sampled) and 2 * self.sampled > self.count:
            _set_fences(self.table, self.count, self.sample[: self.sampled], before >= SETTLED)
        _set_gains(self.table, 2.0**-23 if rows.itemsize == 4 else 2.0**-42)

    def normalize(self, rows: Array) -> Array:
        return _standardize(rows, self.table)

    def state(self, with_sample: bool) -> State:
        sampled = self.sampled * with_sample
        sample = self.sample[:sampled]
        return {"count": self.count, "table": self.table, "sampled": sampled, "sample": sample}

    def restore(self, state: State) -> None:
        self.table[:] = np.reshape(state["table"], self.table.shape)
        self.count, self.sampled = (whole(key, state[key], 0) for key in ("count", "sampled"))
        self.sample[: self.sampled] = np.reshape(state["sample"], (-1, self.sample.shape[1]))


class Background(HoldsArrays):
    """Each pixel's mean. What moves is a tiny part of most scenes, and stands out against it."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.sums, self.count = np.zeros(shape, np.int64), 0
        self.mean = np.zeros(shape, np.uint8)

    def add(self, images: np.ndarray) -> None:
        self.sums += images.sum(axis=0, dtype=np.int64)
        self.count += len(images)
        self._update_mean()

    def _update_mean(self) -> None:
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
        self._update_mean()


def is_due(before: int, count: int) -> bool:
    """Whether the count has passed a power of two, or from 1,024 on a multiple of that."""
    return count >= 2 * _FEWEST and (
        before.bit_length() < count.bit_length() or before >> 10 < count >> 10
    )


@kernel
def sample_slot(count: int) -> int:
    """Reservoir sampling by a hash: where item `count` goes, if the sample is that large."""
    mixed = np.uint64(count) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64(mixed >> np.uint64(16)) % (count + 1)  # type: ignore[return-value]


def median(values: np.ndarray) -> float:
    """One of the values, so that those equal to it have a gap of exactly 0."""
    return float(np.sort(values)[len(values) // 2])


def fence_of(gaps: np.ndarray) -> float:
    """Beyond most of the gaps that are not 0, the end of the first wide stretch that has none."""
    sizes = np.sort(abs(gaps[gaps != 0]))
    if len(sizes) < _FEWEST:
        return math.inf
    sizes = sizes[int(MOST * len(sizes)) :]
    return _LEAP * float(sizes[np.argmax(np.append(sizes[1:], math.inf) > _LEAP * sizes)])


def _set_fences(table: np.ndarray, count: int, sample: np.ndarray, is_settled: bool) -> None:
    for column, values in zip(table.T, sample.T, strict=True):
        gaps = values - (middle := median(values))
        kept = column[_FENCE] if is_settled and column[_FENCE] < math.inf else 0
        column[_FENCE] = fence = max(kept, fence_of(gaps))
        if float(column[_FAR_GAIN]) * float(fence) > 2:  # The outliers have become ordinary.
            column[_FAR_GAIN:] = 0
        # Outliers have been counted, or the reading has moved on to where nothing is counted.
        if 2 * max(1 / (column[GAIN] or math.inf), abs(column[MEAN] - middle)) > fence:
            usual = values[abs(gaps) <= fence]
            sizes = abs(usual - usual.mean())
            column[MEAN], column[_SIZES] = usual.mean(), count * sizes.mean()
            column[_SQUARES] = count * np.square(sizes).mean()


@kernel
def _add(table: np.ndarray, count: int, rows: np.ndarray, sample: np.ndarray, sampled: int) -> None:
    if rows.shape[1] != table.shape[1]:
        raise ValueError("these values do not have their space's shape")
    for i in range(len(rows)):
        slot = sampled + i if sampled + i < len(sample) else sample_slot(sampled + i)
        for j in range(table.shape[1]):
            if slot < len(sample):
                sample[slot, j] = rows[i, j]
            gap = rows[i, j] - table[MEAN, j]
            if abs(gap) <= table[_FENCE, j]:
                table[MEAN, j] += gap / (count + i + 1)
                gap = rows[i, j] - table[MEAN, j]
                table[_SQUARES, j] += gap * gap
                table[_SIZES, j] += abs(gap)
            elif abs(gap) < 1e100:  # Beyond that, a sum could overflow.
                table[_FAR_SQUARES, j] += gap * gap
                table[_FAR_SIZES, j] += abs(gap)
                table[_FAR_GAIN, j] = 2 * table[_FAR_SIZES, j] / table[_FAR_SQUARES, j]


@kernel
def _set_gains(table: np.ndarray, precision: float) -> None:
    for j in range(table.shape[1]):
        if table[_SQUARES, j] > 0:
            spread = 0.8 * table[_SQUARES, j] / table[_SIZES, j]  # Equal to a Gaussian's σ.
            # A flicker in a float's last bits is no signal, nor is what is left of a sum of 0.
            table[GAIN, j] = 1 / max(spread, precision * abs(table[MEAN, j]), 1e-30)


@column_kernel
def _standardize(x: Array, table: Array) -> Array:
    gap, limit = x - table[MEAN], LIMIT + (table[_FAR_GAIN] > 0) * (_NEAR_LIMIT - LIMIT)
    return clip(clip(gap * table[GAIN], -limit, limit) + gap * table[_FAR_GAIN], -LIMIT, LIMIT)
