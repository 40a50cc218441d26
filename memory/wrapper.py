"""What stands in for a memory or a bank, and changes only how it is sampled."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from .batch import Batch


class Wrapper(ABC):
    """Every call but `sample` goes to `memory`, so adding to it or saving it does that there."""

    __slots__ = ("memory",)  # So that assigning one of the memory's attributes here is an error.
    memory: Any

    def __getattr__(self, name: str) -> Any:
        if name == "memory" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.memory, name)

    def __getitem__(self, name: str) -> Any:
        return self.memory[name]

    def __iter__(self) -> Iterator[str]:
        yield from self.memory

    def __len__(self) -> int:
        return len(self.memory)

    @abstractmethod
    def sample(
        self,
        batch_size: int,
        gamma: float = 0.99,
        n_step: int = 1,
        reward_clip: float | None = None,
    ) -> Batch: ...


def unwrap(memory: Any) -> Any:
    while isinstance(memory, Wrapper):
        memory = memory.memory
    return memory
