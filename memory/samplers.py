"""Samplers, which decide what is replayed."""

import numpy as np

from ..common.checks import real, whole
from ..common.compiled import generator_handle, kernel, light_kernel, random
from ..common.state import State
from .parts import Sampler
from .trees import SumTree, resum


class Uniform(Sampler):
    """Uniform sampling. Without replacement, a batch is short if the memory holds too few."""

    def __init__(self, replacement: bool = False) -> None:
        if not isinstance(replacement, bool):
            raise ValueError(f"replacement must be true or false, not {replacement!r}")
        self.replacement = replacement

    def sample(self, count: int) -> tuple[np.ndarray, None]:
        size = self.table.size
        slots = np.empty(count if self.replacement else min(count, size), np.int64)
        draw = _draw if self.replacement else _draw_distinct
        draw(slots, size, generator_handle(self.rng))
        return slots, None


@light_kernel
def _draw(slots: np.ndarray, size: int, rng: int) -> None:
    for i in range(len(slots)):
        slots[i] = random(rng) * size


@kernel
def _draw_distinct(head: np.ndarray, size: int, rng: int) -> None:
    """The first steps of a Fisher-Yates shuffle of `range(size)`, without making that list.

    The few entries past the head that get swapped are kept in a hash table.
    """
    count, mask = len(head), 1
    while mask + 1 < 2 * count:
        mask = 2 * mask + 1
    moved = np.zeros((mask + 1, 2), np.int64)  # Rows of (position, entry); position 0 is unused.
    for i in range(count):
        head[i] = i
    for i in range(count):
        other = i + int(random(rng) * (size - i))
        if other < count:
            head[i], head[other] = head[other], head[i]
            continue
        at = other & mask
        while moved[at, 0] != 0 and moved[at, 0] != other:
            at = (at + 1) & mask
        entry = moved[at, 1] if moved[at, 0] else other
        moved[at, 0], moved[at, 1], head[i] = other, head[i], entry


class Prioritized(Sampler):
    """Replays by priority to the power `alpha`, and corrects the bias with importance weights.

    The weights are `(N·P)^-β` over the batch's largest. β rises from `beta` to 1 over the first
    `beta_steps` steps that `anneal` reports, since bias matters most near convergence.
    """

    def __init__(self, alpha: float, beta: float, beta_steps: int) -> None:
        self.alpha = real("alpha", alpha, 0, 5)
        self.beta = real("beta", beta, 0, 1)
        self.beta_steps = whole("beta_steps", beta_steps)
        self.step = 0

    def anneal(self, step: int) -> None:
        self.step = step

    @property
    def current_beta(self) -> float:
        return self.beta + (1 - self.beta) * min(1.0, self.step / self.beta_steps)

    def rebuild(self) -> None:
        self.step = whole("step", self.step, 0)
        super().rebuild()

    def stratified(self, count: int, total: float) -> np.ndarray:
        """One uniform point in each of `count` equal parts of the line from 0 to `total`."""
        _stratify(points := np.empty(count), total, generator_handle(self.rng))
        return points

    def weights(self, priorities: np.ndarray) -> np.ndarray:
        _weigh(weights := np.empty(len(priorities), np.float32), priorities, self.current_beta)
        return weights


@light_kernel
def _stratify(points: np.ndarray, total: float, rng: int) -> None:
    for i in range(len(points)):
        points[i] = (i + random(rng)) * (total / len(points))


@light_kernel
def _weigh(weights: np.ndarray, priorities: np.ndarray, beta: float) -> None:
    """N and the sum of all priorities cancel when dividing by the largest weight."""
    lowest = np.inf
    for priority in priorities:
        lowest = min(lowest, priority)
    for i in range(len(priorities)):
        weights[i] = (lowest / priorities[i]) ** beta


class Proportional(Prioritized):
    """Prioritized replay (Schaul et al. 2016), in proportion to `(|δ| + epsilon)^alpha`."""

    derived = ("tree",)
    floor = 0.0
    """Errors below this count as this."""

    def __init__(
        self,
        alpha: float = 0.6,
        beta: float = 0.4,
        beta_steps: int = 100_000,
        epsilon: float = 1e-6,
    ) -> None:
        super().__init__(alpha, beta, beta_steps)
        self.epsilon = real("epsilon", epsilon, 1e-30, 1e30)

    def reset(self) -> None:
        self.tree = SumTree(self.table.capacity)

    def added(self, slot: int) -> None:
        self.updated(np.array((slot,)))

    def updated(self, slots: np.ndarray) -> None:
        tree, errors = self.tree, self.table.error_tree.nodes
        _prioritize(tree.nodes, tree.starts, slots, errors, self.floor, self.epsilon, self.alpha)

    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray | None]:
        slots = self.tree.find(self.stratified(count, self.tree.total))
        return slots, self.weights(self.tree.nodes[slots])

    def priorities(self, slots: np.ndarray) -> np.ndarray:
        return np.asarray(self.tree.nodes[slots])


@light_kernel
def _prioritize(
    nodes: np.ndarray,
    starts: np.ndarray,
    slots: np.ndarray,
    errors: np.ndarray,
    floor: float,
    epsilon: float,
    alpha: float,
) -> None:
    for slot in slots:
        nodes[slot] = max(errors[slot] + epsilon, floor) ** alpha
    resum(nodes, starts, slots)


class LAP(Proportional):
    """Loss-adjusted prioritized replay (Fujimoto et al. 2020), for use with a Huber loss.

    Samples in proportion to `max(|δ|, 1)^alpha`, with no importance weights.
    """

    floor = 1.0

    def __init__(self, alpha: float = 0.4) -> None:
        super().__init__(alpha, beta=0.0, epsilon=1e-30)

    def sample(self, count: int) -> tuple[np.ndarray, None]:
        return self.tree.find(self.stratified(count, self.tree.total)), None


class Rank(Prioritized):
    """Prioritized replay in proportion to `rank^-alpha`, where the largest |δ| has rank 1.

    Sorting after each change would be slow. So a new transition takes rank 1, the others keep
    their order, and all are sorted once the changes number `resort` times the size.

    The order is a line of slots with rank 1 at its end. An evicted transition leaves a gap in
    the line, and a tree that counts the occupied places finds the k-th of them.
    """

    derived = ("line", "place", "occupied", "end", "cumulative")

    def __init__(
        self, alpha: float = 0.7, beta: float = 0.5, beta_steps: int = 100_000, resort: float = 0.1
    ) -> None:
        super().__init__(alpha, beta, beta_steps)
        self.resort = real("resort", resort, 0, 1)

    def reset(self) -> None:
        self.cumulative = np.cumsum(np.arange(1.0, self.table.capacity + 1) ** -self.alpha)
        self.changes = 0
        self._arrange(np.arange(0))

    @property
    def order(self) -> np.ndarray:
        """The held slots, from the last rank to the first."""
        return np.asarray(self.line[: self.end][self.occupied.nodes[: self.end] > 0])

    def added(self, slot: int) -> None:
        if not self.end or self.line[self.end - 1] != slot:
            if self.line[self.place[slot]] == slot:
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
        capacity, places = self.table.capacity, np.arange(len(order))
        line = np.zeros(capacity + int(self.resort * capacity) + 2, np.int64)
        place, occupied = np.zeros(capacity, np.int64), SumTree(len(line))
        line[places], place[order] = order, places
        occupied.set(places, 1)
        # In one statement, which no interrupt can split.
        self.line, self.place, self.occupied, self.end = line, place, occupied, len(order)
