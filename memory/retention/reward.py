"""Prioritized forgetting: rewarded transitions are kept for longer."""

import numpy as np

from ...common.checks import real, whole
from .fifo import Fifo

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
