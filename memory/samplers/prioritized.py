"""What the prioritized samplers share: stratified draws, and the schedule of β."""

import numpy as np

from ...common.checks import real, whole
from ...common.compiled import kernel
from ..parts import Sampler


class Prioritized(Sampler):
    """Replays by priority to the power `alpha`, and corrects the bias with importance weights.

    The weights are `(N·P)^-β` over the batch's largest. β rises from `beta` to 1 over the first
    `beta_steps` steps that `anneal` reports, since bias matters most near convergence.
    """

    def __init__(self, alpha: float, beta: float, beta_steps: int) -> None:
        self.alpha = real("alpha", alpha, 0, 5)
        self.beta = real("beta", beta, 0, 1)
        self.beta_steps = whole("beta_steps", beta_steps)
        self.step = 0

    def anneal(self, step: int) -> None:
        self.step = step

    @property
    def current_beta(self) -> float:
        return self.beta + (1 - self.beta) * min(1.0, self.step / self.beta_steps)

    def rebuild(self) -> None:
        self.step = whole("step", self.step, 0)
        super().rebuild()

    def stratified(self, count: int, total: float) -> np.ndarray:
        """One uniform point in each of `count` equal parts of the line from 0 to `total`."""
        return _spread(self.rng.random(count), total)

    def weights(self, priorities: np.ndarray) -> np.ndarray:
        # N and the sum of all priorities cancel when dividing by the largest weight.
        weights: np.ndarray = _relative(priorities) ** self.current_beta
        return weights.astype(np.float32)


@kernel
def _spread(draws: np.ndarray, total: float) -> np.ndarray:
    for i in range(len(draws)):
        draws[i] = (i + draws[i]) * (total / len(draws))
    return draws


@kernel
def _relative(priorities: np.ndarray) -> np.ndarray:
    lowest = np.inf
    for priority in priorities:
        lowest = min(lowest, priority)
    for i in range(len(priorities)):
        priorities[i] = lowest / priorities[i]
    return priorities
