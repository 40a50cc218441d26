"""Prioritized forgetting: rewarded transitions are kept for longer."""

from ...common.checks import real
from .fifo import Fifo


class RewardRetention(Fifo):
    """Like FIFO, but the transition whose turn it is may be spared for another lap.

    Each option is the probability of that, by the sign of the reward. A class of transitions
    stays for `1 / (1 - p)` laps on average, so its long-run share is its arrival rate times that.
    """

    def __init__(self, positive: float = 0.7, negative: float = 0.4, zero: float = 0.0) -> None:
        # Below 1, or a full memory might never find a victim.
        self.positive = real("positive", positive, 0, 0.9999)
        self.negative = real("negative", negative, 0, 0.9999)
        self.zero = real("zero", zero, 0, 0.9999)

    def victim(self) -> int:
        rewards = self.table.rewards
        while True:
            slot = super().victim()
            reward = rewards[slot]
            spare = self.positive if reward > 0 else self.negative if reward < 0 else self.zero
            if spare == 0 or self.rng.random() >= spare:
                return slot
