"""`DQN.learn`, compiled."""

from typing import Any

import numpy as np
from gymnasium import Space

from ...common.compiled import vector_kernel
from ...memory import Batch
from ..agent import Update
from ..dqn import DQN
from .mlp import columns, forward, weight_gradient
from .net import Net
from .optimize import ONLINE, TARGET, descend, td_loss


class FusedDQN(DQN):
    engine = "fused"

    def build(self, observation_space: Space[Any], action_space: Any) -> None:
        super().build(observation_space, action_space)
        self.net = Net(self.q)
        self.policy.forward = self.net.forward

    def update(self, batch: Batch) -> Update:
        errors, loss, q = self._call(batch, learn=True)
        self.q.steps += 1
        return Update(errors, {"loss/q": loss, "train/q": q})

    def td_errors(self, batch: Batch) -> np.ndarray:
        return self._call(batch, learn=False)[0]

    def _call(self, batch: Batch, learn: bool) -> tuple[np.ndarray, float, float]:
        inputs, options = self.inputs(batch), self.options
        self.net.check(inputs, ())
        return _update(
            self.net.data, self.net.sizes, *inputs, learn, options.double, options.loss == "huber",
            self.q.steps + 1, self.lr, self.max_norm, self.update_tau,
        )  # fmt: skip


@vector_kernel
def _update(
    q: np.ndarray,
    sizes: np.ndarray,
    obs: np.ndarray,
    action: np.ndarray,
    reward: np.ndarray,
    next_obs: np.ndarray,
    discount: np.ndarray,
    weight: np.ndarray,
    learn: bool,
    double: bool,
    huber: bool,
    steps: int,
    rate: float,
    max_norm: float,
    tau: float,
) -> tuple[np.ndarray, float, float]:
    count, actions = len(obs), sizes[-1]
    following = columns(next_obs, np.int64(0))
    next_q = forward(q[TARGET], sizes, following)[-1]
    chooser = forward(q[ONLINE], sizes, following)[-1] if double else next_q
    activations = forward(q[ONLINE], sizes, columns(obs, np.int64(0)))
    values = activations[-1]

    errors, mean_q = np.empty(count, np.float32), 0.0
    for i in range(count):
        if not 0 <= action[i] < actions:
            raise ValueError("the batch has an action that is not in the action space")
        best = 0
        for other in range(1, actions):
            best = other if chooser[other, i] > chooser[best, i] else best
        errors[i] = values[action[i], i] - (reward[i] + discount[i] * next_q[best, i])
        mean_q += values[action[i], i] / count
    loss, by_error = td_loss(errors, weight, huber)

    slope = np.zeros((actions, count), np.float32)
    for i in range(count):
        slope[action[i], i] = by_error[0, i]
        errors[i] = abs(errors[i])
    if learn:
        descend(q, weight_gradient(q[ONLINE], activations, slope), steps, rate, max_norm, tau)
    return errors, loss, mean_q
