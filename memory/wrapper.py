"""The base of whatever changes how a memory is replayed, as hindsight does."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from .batch import Batch
from .sequences import Sequences


class Wrapper(ABC):
    """Stands in for a memory or a bank, and forwards every call but `sample` to it."""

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

    def sample_sequences(self, *args: Any, **kwargs: Any) -> Sequences:
        raise ValueError(f"{type(self).__name__} replays single steps, and no sequences")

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
