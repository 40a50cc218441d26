"""The rewards' scale, offset and outliers, measured as in `networks/statistics.py`."""

import math
from collections.abc import Iterable

import numpy as np

from ..common.checks import whole
from ..common.state import State
from .networks.statistics import (
    LIMIT,
    MOST,
    SAMPLED,
    SETTLED,
    fence_of,
    is_due,
    median,
    sample_slot,
)


class RewardStats:
    """`scale` is the size of a typical reward that is not `offset`, or 1 until there has been one.

    Unless they are `robust`, outliers count in full. The offset is 0 unless they are `centred` and
    lie so far from 0 that their differences are lost. A smaller one may drive exploration.
    """

    _MEASURES = "scale", "offset", "fence", "squares", "sizes", "lowest", "highest"

    def __init__(self, robust: bool, centred: bool) -> None:
        self.robust, self.centred = robust, centred
        self.scale, self.offset, self.fence = 1.0, 0.0, math.inf
        self.squares = self.sizes = 0.0
        self.sample: list[float] = []
        """A random sample of the rewards that are not zero."""
        self.count = self.sampled = 0
        self.lowest, self.highest = math.inf, -math.inf

    @property
    def has_outliers(self) -> bool:
        return self.has_rare_penalty or self.highest - self.offset > self.fence

    @property
    def has_rare_penalty(self) -> bool:
        """Whether a reward has been far below the ordinary ones, as for a crash."""
        return self.offset - self.lowest > self.fence

    def add(self, rewards: Iterable[float], clip: float) -> None:
        before = self.sampled
        for raw in rewards:
            reward, self.count = float(min(max(raw, -clip), clip)), self.count + 1
            if reward and self.robust:
                if len(self.sample) < 4 * SAMPLED:
                    self.sample.append(reward)
                elif (slot := sample_slot(self.sampled)) < len(self.sample):
                    self.sample[slot] = reward
                self.sampled += 1
            if not self.lowest <= reward <= self.highest:
                self.lowest, self.highest = min(self.lowest, reward), max(self.highest, reward)
            if (size := abs(reward - self.offset)) <= self.fence:
                self.squares += size * size
                self.sizes += size
        if is_due(before, self.sampled):
            self._set_fence(np.array(self.sample), before >= SETTLED)
        if self.squares:
            self.scale = self.squares / self.sizes

    def widen_scale(self, returns: np.ndarray, steps: int) -> None:
        """Count the largest of these sums of `steps` rewards, if it is far beyond the scale."""
        spares_penalties = self.robust and self.squares
        largest = float((returns if spares_penalties else abs(returns)).max())
        if not self.squares or largest > LIMIT * steps * self.scale:
            self.squares, self.sizes = self.squares + largest**2, self.sizes + largest
            self.scale = self.squares / self.sizes if self.squares else self.scale

    def state(self) -> State:
        names = *self._MEASURES, "count", "sampled"
        return {"sample": np.array(self.sample)} | {name: getattr(self, name) for name in names}

    def restore(self, state: State) -> None:
        for name in self._MEASURES:
            setattr(self, name, float(state[name]))
        for name in ("count", "sampled"):
            setattr(self, name, whole(name, state[name], 0))
        self.sample = state["sample"].tolist()

    def _set_fence(self, sample: np.ndarray, is_settled: bool) -> None:
        offset, middle = self.offset, median(sample)
        kept = self.fence if is_settled and self.fence < math.inf else 0
        is_far = abs(middle - offset) > max(kept, fence_of(sample - middle))
        if self.centred and is_far and self.sampled > MOST * self.count:
            self.offset, kept = middle, 0
        sizes = abs(sample - self.offset)
        self.fence = max(kept, fence_of(sizes))
        if self.offset != offset or self.squares > self.fence * self.sizes:
            sizes, each = sizes[sizes <= self.fence], self.sampled / len(sample)
            self.squares, self.sizes = each * float(sizes @ sizes), each * float(sizes.sum())
