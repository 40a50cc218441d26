"""What a kernel is given of a `Learner`."""

import numpy as np

from ..agent import Inputs
from ..learner import Learner
from ..networks import Network
from .mlp import predict


class Net:
    """NumPy's view of a learner's weights, and its layers' sizes."""

    def __init__(self, learner: Learner[Network]) -> None:
        self.data = learner.data.numpy()
        self.sizes = np.array(learner.online.sizes)
        self._online = self.data[0]

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        if inputs.shape[1] != self.sizes[0]:
            raise ValueError(f"got {inputs.shape[1]} features, expected {self.sizes[0]}")
        return predict(self._online, self.sizes, inputs)

    def check(self, batch: Inputs[np.ndarray], action_shape: tuple[int, ...]) -> None:
        """Kernels check no bounds, so a batch of the wrong shape must stop here."""
        obs, action, reward, next_obs, discount, weight = batch
        count = len(obs)
        if not (
            obs.shape == next_obs.shape == (count, self.sizes[0])
            and action.shape == (count, *action_shape)
            and reward.shape == discount.shape == weight.shape == (count,)
        ):
            raise ValueError(f"this batch does not fit the agent: {[x.shape for x in batch]}")
