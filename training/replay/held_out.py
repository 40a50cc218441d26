"""An offline run's episodes: a random excerpt, and the tenth that it does not learn from."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...memory import Batch, Memory, Sequences
from ...memory.bank import Drawn
from ...memory.links import NONE, successors
from ...memory.wrapper import Wrapper, unwrap

_LONGEST, _FEWEST = 1000, 20
"""Episodes are divided if they are longer than this, or so that there are this many."""
_MOST_STEPS, _MOST_BYTES = 200_000, 2**29


class Excerpt(NamedTuple):
    """Whole episodes, each in the order of its steps. The first `held_out` of them are held out."""

    slots: np.ndarray
    lengths: np.ndarray
    held_out: int
    is_divided: bool
    """Whether these are parts of longer episodes."""

    @property
    def starts(self) -> np.ndarray:
        return np.asarray(np.cumsum(self.lengths) - self.lengths)

    @property
    def held_out_steps(self) -> int:
        return int(self.lengths[: self.held_out].sum())


def excerpt(memory: Memory) -> Excerpt:
    """The same episodes for every seed, so that all runs on some data are judged alike."""
    table, rows = memory.table, np.arange(len(memory))
    following, first = successors(table.records, table.size, rows), rows.copy()
    first[following[following != NONE]] = rows[following != NONE]
    while not np.array_equal(earlier := first[first], first):
        first = earlier
    order = np.lexsort((table.ids, table.ids[first]))
    position = rows - np.maximum.accumulate(rows * (first[order] == order))
    starts = np.flatnonzero(position % np.clip(len(rows) // _FEWEST, 1, _LONGEST) == 0)

    shuffled = np.random.default_rng(0).permutation(len(starts))
    lengths = np.diff(starts, append=len(rows))[shuffled]
    most = max(min(_MOST_STEPS, _MOST_BYTES // memory.fields.obs.nbytes), 4 * _LONGEST)
    lengths = lengths[lengths.cumsum() <= most]
    offsets = starts[shuffled[: len(lengths)]] - (lengths.cumsum() - lengths)
    slots = order[np.repeat(offsets, lengths) + np.arange(lengths.sum())]
    held_out = min(len(starts) // 10, len(lengths) // 2)
    return Excerpt(slots, lengths, held_out, bool(position[starts].any()))


class HeldOut(Wrapper):
    """Gives the held-out steps no weight, whatever the sampler. The memory must not change."""

    def __init__(self, memory: Any) -> None:
        self.memory = memory

    def sample(self, *args: Any, **kwargs: Any) -> Batch:
        batch: Batch = self.memory.sample(*args, **kwargs)
        return self._weighted(batch)

    def sample_sequences(self, *args: Any, **kwargs: Any) -> Sequences:
        sequences: Sequences = self.memory.sample_sequences(*args, **kwargs)
        return self._weighted(sequences)

    def _weighted(self, batch: Drawn) -> Drawn:
        batch.weight[...] *= self._weights[batch.ids % len(self._weights)]
        return batch

    @functools.cached_property
    def _weights(self) -> np.ndarray:
        found = excerpt(memory := unwrap(self.memory))
        weights = np.ones(memory.capacity, np.float32)
        weights[found.slots[: found.held_out_steps]] = 1e-12  # A batch's sum must not be 0.
        return weights
