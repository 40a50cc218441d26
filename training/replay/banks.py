"""What the loop needs from a replay buffer, and the banks that make one out of several."""

from typing import Any, Protocol

import numpy as np

from ...common.checkpoints import MAIN
from ...memory import Batch, Memory, MemoryBank, Sequences
from ..envs.episodes import Episodes


class Replay(Protocol):
    """The methods of `Memory` that the loop calls."""

    @property
    def nbytes(self) -> int: ...

    def __len__(self) -> int: ...

    def add(
        self,
        obs: Any,
        action: Any,
        reward: Any,
        next_obs: Any,
        terminated: Any,
        truncated: Any,
        stream: int,
        error: float | None,
        extras: dict[str, Any] | None,
        /,
    ) -> int | None: ...

    def end_episode(self, stream: int, /) -> None: ...

    def anneal(self, step: int, last_step: int, /) -> None: ...

    def sample(
        self, batch_size: int, gamma: float, n_step: int, reward_clip: float | None, /
    ) -> Batch: ...

    def sample_sequences(
        self, count: int, length: int, burn_in: int, gamma: float, n_step: int, clip: Any, /
    ) -> Sequences: ...

    def update_priorities(self, ids: np.ndarray, td_errors: np.ndarray, /) -> None: ...


class ByDomain(MemoryBank):
    """One memory for each domain. The domains met so far are sampled equally."""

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


class MixedReplay(MemoryBank):
    """New steps go to `own` alone, and `other` gets `share` of each batch."""

    def __init__(self, own: Any, name: str, other: Memory, share: float) -> None:
        super().__init__({MAIN: own, name: other}, {MAIN: 1 - share, name: share})
        self.own = own
        self.add, self.end_episode = own.add, own.end_episode
