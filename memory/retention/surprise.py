"""Keep what the agent still gets wrong (Isele and Cosgun 2018)."""

import numpy as np

from ..parts import Retention
from ..rows import pieces
from ..trees import MaxTree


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
