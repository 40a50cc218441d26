"""Showing how far a long evaluation has come."""

import time
from collections.abc import Callable, Iterator

PAUSE_SECONDS = 1.0
"""Training and evaluation show where they are at least this often, if their steps allow."""


class EvaluationProgress:
    """Counts an evaluation's episodes and steps, and shows them once it has taken a while."""

    def __init__(self, total: int, show: Callable[[str], object]) -> None:
        self.total, self.episode, self.steps = total, 0, 0
        self._show, self._next = show, time.monotonic() + PAUSE_SECONDS

    def episodes(self, count: int) -> Iterator[int]:
        for index in range(count):
            self.episode, self.steps = self.episode + 1, 0
            yield index

    def step(self) -> None:
        self.steps += 1
        if (now := time.monotonic()) >= self._next:
            self._next = now + PAUSE_SECONDS
            self._show(f"evaluating: episode {self.episode:,}/{self.total:,}, step {self.steps:,}")
