"""Retention rules, which decide what a full memory evicts."""

from typing import Literal

import numpy as np

from ..common.checks import real, whole
from .parts import Retention
from .table import pieces
from .trees import MaxTree

_SIGNS = ("negative", "zero", "positive")
_FADED_BY = 0.8
"""The fade ends this far into its steps, so that the agent has time to unlearn the bias."""


class Fifo(Retention):
    """First in, first out: evicts the oldest transition, going round the slots."""

    def reset(self) -> None:
        self.turn = 0

    def victim(self) -> int:
        slot = self.turn
        self.turn = (slot + 1) % self.table.capacity
        return slot

    def rebuild(self) -> None:
        self.turn = whole("turn", self.turn, 0, self.table.capacity - 1)


class RewardRetention(Fifo):
    """Prioritized forgetting: FIFO, but the next to be evicted may be spared for another lap.

    Each of the first three options is the probability of that, by the sign of the reward. A class
    of transitions stays for `1 / (1 - p)` laps on average, so lucky outcomes are over-represented.
    `correct_bias=True` undoes this with importance weights. "fade" raises those weights to a power
    that goes from 0 to 1 within `fade_steps`, or within the run if that is shorter.
    """

    def __init__(
        self,
        positive: float = 0.7,
        negative: float = 0.4,
        zero: float = 0.0,
        correct_bias: bool | Literal["fade"] = "fade",
        fade_steps: int = 100_000,
    ) -> None:
        # Below 1, or a full memory might never find a victim.
        self.positive = real("positive", positive, 0, 0.9999)
        self.negative = real("negative", negative, 0, 0.9999)
        self.zero = real("zero", zero, 0, 0.9999)
        if not isinstance(correct_bias, bool) and correct_bias != "fade":
            raise ValueError(f"correct_bias must be fade, true or false, not {correct_bias!r}")
        self.correct_bias, self.fade_steps = correct_bias, whole("fade_steps", fade_steps)
        self.progress = 0.0
        """How far the fade has got, from 0 to 1."""

    def reset(self) -> None:
        super().reset()
        self.spans = [float(self.table.capacity)] * len(_SIGNS)
        """For each sign, how many arrivals its held transitions stood for as this lap began."""
        self.admitted = 0
        """How many transitions have been stored in this lap."""

    def anneal(self, step: int, last_step: float) -> None:
        self.progress = min(1.0, step / max(1, _FADED_BY * min(self.fade_steps, last_step)))

    @property
    def power(self) -> float:
        """The exponent of the importance weights. It rises late, since the bias helps early on."""
        return self.progress**3 if self.correct_bias == "fade" else float(self.correct_bias)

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
        if not (power := self.power):
            return None
        table = self.table
        spans = self._spans_after(self.turn / table.capacity)
        weights = [1 / max(1.0, span) ** power for span in spans]
        shares = table.reward_shares()
        mean = sum(shares[sign] * weight for sign, weight in zip(_SIGNS, weights, strict=True))
        classes = np.sign(table.rewards[slots]).astype(np.int64) + 1
        return np.asarray(np.divide(weights, mean)[classes])

    def rebuild(self) -> None:
        super().rebuild()
        self.spans = [real("spans", x, 0) for x, _ in zip(self.spans, _SIGNS, strict=True)]
        self.admitted = whole("admitted", self.admitted, 0, self.turn)
        self.progress = real("progress", self.progress, 0, 1)

    def _account_for(self, slot: int, goes: bool) -> None:
        if goes:
            self.admitted += 1
        elif self.power > 0.1:
            # The successor survives by its own reward, which would bias n-step returns.
            self.table.unlink(slot)
        if self.turn == 0:
            self.spans, self.admitted = self._spans_after(1.0), 0

    def _spans_after(self, share_of_lap: float) -> list[float]:
        return [
            self.admitted + span * (1 - share_of_lap * (1 - getattr(self, sign)))
            for sign, span in zip(_SIGNS, self.spans, strict=True)
        ]


class Reservoir(Retention):
    """Reservoir sampling (Vitter 1985): the t-th transition gets in with chance capacity / t."""

    def reset(self) -> None:
        self.offered = self.table.capacity

    def victim(self) -> int | None:
        self.offered += 1
        slot = int(self.rng.random() * self.offered)
        return slot if slot < self.table.capacity else None

    def rebuild(self) -> None:
        self.offered = whole("offered", self.offered, self.table.capacity)


class Surprise(Retention):
    """Evicts the transition with the lowest |δ| (Isele and Cosgun 2018).

    A new transition is not evicted until it has been sampled, or until FIFO would have evicted it.
    That holds for the oldest transition in a full memory, so there is always a victim.
    """

    derived = ("scores", "recent")

    def reset(self) -> None:
        self.scores = MaxTree(self.table.capacity, lowest=-np.inf)
        """-|δ|, or -inf while a transition is protected."""
        self.recent = np.zeros(self.table.capacity, np.int64)
        """Where the last `capacity` arrivals were put, by arrival modulo capacity."""

    def victim(self) -> int:
        table = self.table
        slot = self.recent[table.arrivals % table.capacity]
        if table.ages(slot) == table.capacity - 1:  # Its time is up, if it is still there.
            self.updated(np.array((slot,)))
        return self.scores.argmax()

    def added(self, slot: int) -> None:
        self.recent[(self.table.arrivals - 1) % self.table.capacity] = slot
        self.scores.set(np.array((slot,)), np.array((-np.inf,), np.float32))

    def updated(self, slots: np.ndarray) -> None:
        self.scores.set(slots, -self.table.errors[slots])

    def rebuild(self) -> None:
        table = self.table
        for slots in pieces(table.size):
            young = table.ages(slots) < table.capacity
            self.recent[table.ids[slots[young]] // table.capacity % table.capacity] = slots[young]
            self.updated(slots[~young | (table.replays[slots] > 0)])
