"""Retention rules, which decide what a full memory evicts."""

import numpy as np

from ..common.checks import real, whole
from .parts import Retention
from .table import pieces
from .trees import MaxTree


class Fifo(Retention):
    """Forgets the oldest transition: the turn to be overwritten goes round the slots."""

    def reset(self) -> None:
        self.turn = 0

    def victim(self) -> int:
        slot = self.turn
        self.turn = (slot + 1) % self.table.capacity
        return slot

    def rebuild(self) -> None:
        self.turn = whole("turn", self.turn, 0, self.table.capacity - 1)


_SIGNS = ("negative", "zero", "positive")


class RewardRetention(Fifo):
    """Like FIFO, but the transition whose turn it is may be spared for another lap.

    Each of the first three options is the probability of that, by the sign of the reward. A class
    of transitions stays for `1 / (1 - p)` laps on average, so its long-run share is its arrival
    rate times that. `correct_bias` undoes this with importance weights.
    """

    correct_bias = False

    def __init__(
        self,
        positive: float = 0.7,
        negative: float = 0.4,
        zero: float = 0.0,
        correct_bias: bool = False,
    ) -> None:
        # Below 1, or a full memory might never find a victim.
        self.positive = real("positive", positive, 0, 0.9999)
        self.negative = real("negative", negative, 0, 0.9999)
        self.zero = real("zero", zero, 0, 0.9999)
        if not isinstance(correct_bias, bool):
            raise ValueError(f"correct_bias must be true or false, not {correct_bias!r}")
        self.correct_bias = correct_bias

    def reset(self) -> None:
        super().reset()
        if self.correct_bias:
            self.spans = [float(self.table.capacity)] * len(_SIGNS)
            """For each sign, how many arrivals its held transitions stood for as this lap began."""
            self.admitted = 0
            """The newcomers of this lap."""

    def victim(self) -> int:
        rewards = self.table.rewards
        while True:
            slot = super().victim()
            reward = rewards[slot]
            spare = self.positive if reward > 0 else self.negative if reward < 0 else self.zero
            goes = spare == 0 or self.rng.random() >= spare
            if self.correct_bias:
                self._account_for(slot, goes)
            if goes:
                return slot

    def bias_weights(self, slots: np.ndarray) -> np.ndarray | None:
        """One over each sign's span, scaled to a mean of 1 over all that is held.

        They start equal and approach the ratios of `1 - p` only as the bias builds up.
        """
        if not self.correct_bias:
            return None
        table = self.table
        weights = [1 / max(1.0, span) for span in self._spans_after(self.turn / table.capacity)]
        shares = table.reward_shares()
        mean = sum(shares[sign] * weight for sign, weight in zip(_SIGNS, weights, strict=True))
        classes = np.sign(table.rewards[slots]).astype(np.int64) + 1
        return np.asarray(np.divide(weights, mean)[classes])

    def rebuild(self) -> None:
        super().rebuild()
        if self.correct_bias:
            self.spans = [real("spans", x, 0) for x, _ in zip(self.spans, _SIGNS, strict=True)]
            self.admitted = whole("admitted", self.admitted, 0, self.turn)

    def _account_for(self, slot: int, goes: bool) -> None:
        if goes:
            self.admitted += 1
        else:  # Its successor survives by its own reward, which would bias n-step returns.
            self.table.unlink(slot)
        if self.turn == 0:
            self.spans, self.admitted = self._spans_after(1.0), 0

    def _spans_after(self, share_of_lap: float) -> list[float]:
        return [
            self.admitted + span * (1 - share_of_lap * (1 - getattr(self, sign)))
            for sign, span in zip(_SIGNS, self.spans, strict=True)
        ]


class Reservoir(Retention):
    """Holds a uniform sample of all history: the t-th newcomer gets in with chance capacity / t."""

    def reset(self) -> None:
        self.offered = self.table.capacity

    def victim(self) -> int | None:
        self.offered += 1
        slot = int(self.rng.random() * self.offered)
        return slot if slot < self.table.capacity else None

    def rebuild(self) -> None:
        self.offered = whole("offered", self.offered, self.table.capacity)


class Surprise(Retention):
    """Forgets the transition with the lowest |δ|, of those that have had their chance.

    A newcomer is safe until it has been replayed, or has been held for as long as FIFO would have
    held it. The oldest transition in a full memory always has, so there is always a victim.
    """

    derived = ("dullness", "recent")

    def reset(self) -> None:
        self.dullness = MaxTree(self.table.capacity, lowest=-np.inf)
        """-|δ|, or -inf while a transition is safe."""
        self.recent = np.zeros(self.table.capacity, np.int64)
        """Where the last `capacity` arrivals were put, by arrival modulo capacity."""

    def victim(self) -> int:
        table = self.table
        slot = self.recent[table.arrivals % table.capacity]
        if table.ages(slot) == table.capacity - 1:  # Its time is up, if it is still there.
            self.updated(np.array((slot,)))
        return self.dullness.argmax()

    def added(self, slot: int) -> None:
        self.recent[(self.table.arrivals - 1) % self.table.capacity] = slot
        self.dullness.set(np.array((slot,)), np.array((-np.inf,), np.float32))

    def updated(self, slots: np.ndarray) -> None:
        self.dullness.set(slots, -self.table.errors[slots])

    def rebuild(self) -> None:
        table = self.table
        for slots in pieces(table.size):
            young = table.ages(slots) < table.capacity
            self.recent[table.ids[slots[young]] // table.capacity % table.capacity] = slots[young]
            self.updated(slots[~young | (table.replays[slots] > 0)])
