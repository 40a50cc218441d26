"""A run's own experience, with one other memory replayed beside it."""

from typing import Any

from ...common.checkpoints import MAIN
from ...memory import Memory, MemoryBank


class Beside(MemoryBank):
    """New steps go to `own` alone, and `other` gets `share` of each batch."""

    def __init__(self, own: Any, name: str, other: Memory, share: float) -> None:
        super().__init__({MAIN: own, name: other}, {MAIN: 1 - share, name: share})
        self.own = own
        self.add, self.end_episode = own.add, own.end_episode
