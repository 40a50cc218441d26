"""Proportional prioritized replay (Schaul et al. 2016)."""

import numpy as np

from ...common.checks import real
from ...common.compiled import kernel
from ..trees import SumTree, resum
from .prioritized import Prioritized


class Proportional(Prioritized):
    """Replays in proportion to `(|δ| + epsilon)^alpha`."""

    derived = ("tree",)
    floor = 0.0
    """Errors below this count as this."""

    def __init__(
        self,
        alpha: float = 0.6,
        beta: float = 0.4,
        beta_steps: int = 100_000,
        epsilon: float = 1e-6,
    ) -> None:
        super().__init__(alpha, beta, beta_steps)
        self.epsilon = real("epsilon", epsilon, 1e-30, 1e30)

    def reset(self) -> None:
        self.tree = SumTree(self.table.capacity)

    def added(self, slot: int) -> None:
        self.updated(np.array((slot,)))

    def updated(self, slots: np.ndarray) -> None:
        tree, errors = self.tree, self.table.error_tree.nodes
        _prioritize(tree.nodes, tree.starts, slots, errors, self.floor, self.epsilon, self.alpha)

    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray | None]:
        slots = self.tree.find(self.stratified(count, self.tree.total))
        return slots, self.weights(self.tree.nodes[slots])

    def priorities(self, slots: np.ndarray) -> np.ndarray:
        return np.asarray(self.tree.nodes[slots])


@kernel
def _prioritize(
    nodes: np.ndarray,
    starts: np.ndarray,
    slots: np.ndarray,
    errors: np.ndarray,
    floor: float,
    epsilon: float,
    alpha: float,
) -> None:
    for slot in slots:
        nodes[slot] = max(errors[slot] + epsilon, floor) ** alpha
    resum(nodes, starts, slots)
