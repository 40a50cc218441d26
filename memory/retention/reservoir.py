"""Reservoir sampling (Vitter 1985, algorithm R)."""

from ...common.checks import whole
from ..parts import Retention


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
