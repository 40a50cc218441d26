"""A memory for each domain."""

from typing import Any

from ...memory import Memory, MemoryBank
from ..envs.episodes import Episodes


class ByDomain(MemoryBank):
    """Each step goes to its own domain's memory. The domains met so far are replayed equally."""

    def __init__(self, memories: dict[str, Memory], episodes: Episodes) -> None:
        super().__init__(memories)
        self._memories, self._episodes = list(memories.values()), episodes

    def add(self, *step: Any) -> int | None:
        """Takes all the arguments of `Memory.add`, in order."""
        *_, stream, _, _ = step
        memory: Memory = self._memories[self._episodes.stepped[stream]]
        return memory.add(*step)

    def end_episode(self, stream: int) -> None:
        for memory in self._memories:
            memory.end_episode(stream)
