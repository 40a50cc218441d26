"""What the loop asks of its replay buffer, whether that is one memory or a bank of them."""

from typing import Any, Protocol

import numpy as np

from ...memory import Batch


class Replay(Protocol):
    """The calls mean what they do on a `Memory`."""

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

    def anneal(self, step: int, /) -> None: ...

    def sample(
        self, batch_size: int, gamma: float, n_step: int, reward_clip: float | None, /
    ) -> Batch: ...

    def update_priorities(self, ids: np.ndarray, td_errors: np.ndarray, /) -> None: ...
