"""Schedules, and noise for continuous actions."""

import numpy as np

from ..memory.state import State


def linear(start: float, end: float | None, step: int, horizon: int) -> float:
    """From `start` at step 0 to `end` at step `horizon` and after. No `end` means no change."""
    return start if end is None else start + (end - start) * min(1.0, step / horizon)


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
