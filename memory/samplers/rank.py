"""Rank-based prioritized replay (Schaul et al. 2016)."""

import numpy as np

from ...common.checks import real, whole
from ...common.state import State
from ..trees import SumTree
from .prioritized import Prioritized


class Rank(Prioritized):
    """Replays in proportion to `rank^-alpha`, where the largest |δ| has rank 1.

    Sorting after each change would be slow. So a newcomer simply takes rank 1, other transitions
    keep their order, and all are sorted once the changes number `resort` times the size.

    The order is a line of slots with rank 1 at its end. A forgotten transition leaves a gap in
    the line, and a tree that counts the occupied places finds the k-th of them.
    """

    derived = ("line", "place", "occupied", "end", "cumulative")

    def __init__(
        self, alpha: float = 0.7, beta: float = 0.5, beta_steps: int = 100_000, resort: float = 0.1
    ) -> None:
        super().__init__(alpha, beta, beta_steps)
        self.resort = real("resort", resort, 0, 1)

    def reset(self) -> None:
        capacity = self.table.capacity
        self.cumulative = np.cumsum(np.arange(1.0, capacity + 1) ** -self.alpha)
        self.line = np.zeros(capacity + int(self.resort * capacity) + 2, np.int64)
        self.place = np.full(capacity, -1)
        self.changes = 0
        self._arrange(np.arange(0))

    @property
    def order(self) -> np.ndarray:
        """The held slots, from the last rank to the first."""
        return np.asarray(self.line[: self.end][self.occupied.nodes[: self.end] > 0])

    def added(self, slot: int) -> None:
        if self.place[slot] >= 0:
            self.occupied.set(self.place[slot : slot + 1], 0)
        self.line[self.end], self.place[slot] = slot, self.end
        self.occupied.set(self.place[slot : slot + 1], 1)
        self.end += 1
        self._count_changes(1)

    def updated(self, slots: np.ndarray) -> None:
        self._count_changes(len(slots))

    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        size = self.table.size
        points = self.stratified(count, self.cumulative[size - 1])
        ranks = np.searchsorted(self.cumulative[: size - 1], points, side="right") + 1.0
        return self.line[self.occupied.find(size - ranks)], self.weights(ranks**-self.alpha)

    def priorities(self, slots: np.ndarray) -> np.ndarray:
        ranks = np.cumsum(self.occupied.nodes[: self.end][::-1])[self.end - 1 - self.place[slots]]
        return np.asarray(ranks**-self.alpha)

    def state(self) -> State:
        return {**super().state(), "order": self.order}

    def restore(self, state: State) -> None:
        order, size = state.pop("order"), self.table.size
        if order.dtype != np.int64 or not np.array_equal(np.sort(order), np.arange(size)):
            raise ValueError("the saved order is not an order of the held transitions")
        self._arrange(order)
        super().restore(state)

    def rebuild(self) -> None:
        self.step = whole("step", self.step, 0)
        self.changes = whole("changes", self.changes, 0, self.table.size)

    def _count_changes(self, count: int) -> None:
        self.changes += count
        if self.changes >= self.resort * self.table.size:
            self._sort()

    def _sort(self) -> None:
        # Non-negative floats order as their bits do, and sorting integers is several times quicker
        # than a stable argsort. The low half of a key keeps ties in their present order.
        order = self.order
        bits = self.table.errors[order].view(np.int32).astype(np.int64)
        self._arrange(order[np.sort(bits << 32 | np.arange(len(order))) & 0xFFFFFFFF])
        self.changes = 0

    def _arrange(self, order: np.ndarray) -> None:
        self.end = len(order)
        places = np.arange(self.end)
        self.line[places], self.place[order] = order, places
        self.occupied = SumTree(len(self.line))
        self.occupied.set(places, 1)
