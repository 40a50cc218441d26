"""Loss-adjusted prioritized replay (Fujimoto et al. 2020)."""

import numpy as np

from .proportional import Proportional


class LAP(Proportional):
    """Replays in proportion to `max(|δ|, 1)^alpha`, with no weights. Use it with a Huber loss."""

    floor = 1.0

    def __init__(self, alpha: float = 0.4) -> None:
        super().__init__(alpha, beta=0.0, epsilon=1e-30)

    def sample(self, count: int) -> tuple[np.ndarray, None]:
        return self.tree.find(self.stratified(count, self.tree.total)), None
