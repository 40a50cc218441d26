"""Schedules, and the two ways to explore."""

from typing import Any, Protocol

import numpy as np

from ..common.state import State


def linear(start: float, end: float | None, step: int, horizon: int) -> float:
    """From `start` at step 0 to `end` at step `horizon` and after. No `end` means no change."""
    return start if end is None else start + (end - start) * min(1.0, step / horizon)


class Explorer(Protocol):
    def reset(self, stream: int) -> None:
        """Environment `stream` is starting a new episode."""

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


class EpsilonGreedy:
    """Replaces a share ε of the actions with random ones.

    Each random action is held for `hold` steps on average (as in Dabney et al. 2021), which finds
    what needs momentum. At 1 this is the usual ε-greedy.
    """

    def __init__(self, actions: range, hold: int, rng: np.random.Generator) -> None:
        self.actions, self.hold, self.rng = actions, hold, rng
        self.held: dict[int, int] = {}
        """By environment, the action that its next step repeats."""

    def explore(
        self, greedy: np.ndarray, epsilon: float, legal: np.ndarray | None = None
    ) -> np.ndarray:
        """`greedy`, with some of its actions replaced. `legal` has a row of truths for each."""
        start = epsilon / (epsilon + (1 - epsilon) * self.hold)  # Longer bursts start less often.
        for stream in range(len(greedy)):
            action = self.held.pop(stream, None)
            if action is not None and legal is not None:
                action = action if legal[stream, action - self.actions.start] else None
            if action is None and self.rng.random() < start:
                allowed: Any = self.actions
                if legal is not None:
                    allowed = (np.flatnonzero(legal[stream]) + allowed.start).tolist()
                action = allowed[int(self.rng.random() * len(allowed))]
            if action is not None:
                greedy[stream] = action
                if self.rng.random() * self.hold >= 1:
                    self.held[stream] = action
        return greedy

    def reset(self, stream: int) -> None:
        self.held.pop(stream, None)

    def state(self) -> State:
        return {"held": sorted(self.held.items())}

    def restore(self, state: State) -> None:
        self.held = {int(stream): int(action) for stream, action in state["held"]}


class Noise:
    """An Ornstein-Uhlenbeck process for each environment, with a standard deviation of 1.

    Each step it forgets a share `theta` of its value. At `theta` = 1 it is plain Gaussian noise;
    below, it pushes one way for about `1 / theta` steps, which finds what needs momentum.
    """

    def __init__(self, theta: float, rng: np.random.Generator) -> None:
        self.keep, self.rng = 1 - theta, rng
        self.value = np.zeros((0, 0), np.float32)

    def draw(self, shape: tuple[int, ...]) -> np.ndarray:
        """The next value: (environments, action dimensions)."""
        fresh = self.rng.standard_normal(shape, np.float32)
        if self.keep and self.value.shape == shape:
            fresh = self.keep * self.value + (1 - self.keep**2) ** 0.5 * fresh
        self.value = fresh
        return fresh

    def reset(self, stream: int) -> None:
        self.value[stream : stream + 1] = 0

    def state(self) -> State:
        return {"value": self.value}

    def restore(self, state: State) -> None:
        self.value = np.array(state["value"], np.float32)
