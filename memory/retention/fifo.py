"""First in, first out."""

from ...common.checks import whole
from ..parts import Retention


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
