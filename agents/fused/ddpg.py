"""`DDPG.learn`, compiled."""

from typing import Any

import numpy as np
from gymnasium import Space

from ...common.compiled import vector_kernel
from ...memory import Batch
from ..agent import Inputs, Update
from ..ddpg import DDPG
from .mlp import columns, forward, input_gradient, weight_gradient
from .net import Net
from .optimize import ONLINE, TARGET, descend, td_loss


class FusedDDPG(DDPG):
    engine = "fused"

    def build(self, observation_space: Space[Any], action_space: Any) -> None:
        super().build(observation_space, action_space)
        self.net, self.first, self.last = map(Net, (self.actor, self.critics[0], self.critics[-1]))
        self.policy.forward = self.net.forward

    def update(self, batch: Batch) -> Update:
        inputs, steps = self.inputs(batch), self.critics[0].steps + 1
        actors_turn = steps % self.options.actor_delay == 0
        tau = self.update_tau if actors_turn else 0.0
        errors, loss, q = self._critics(inputs, self.smoothing(len(inputs.obs)), steps, tau)
        for critic in self.critics:
            critic.steps = steps
        metrics = {"loss/critic": loss, "train/q": q}
        if actors_turn:
            self.actor.steps += 1
            metrics["loss/actor"] = _update_actor(
                self.net.data, self.net.sizes, self.first.data, self.first.sizes,
                inputs.obs, inputs.weight, self.actor.steps, self.lr, self.max_norm, tau,
            )  # fmt: skip
        return Update(errors, metrics)

    def td_errors(self, batch: Batch) -> np.ndarray:
        inputs = self.inputs(batch)
        return self._critics(inputs, np.zeros_like(inputs.action), steps=0, tau=0.0)[0]

    def _critics(
        self, inputs: Inputs[np.ndarray], smoothing: np.ndarray, steps: int, tau: float
    ) -> tuple[np.ndarray, float, float]:
        self.net.check(inputs, (self.scale.size,))
        return _update_critics(
            self.net.data, self.net.sizes, self.first.data, self.last.data, self.first.sizes,
            *inputs, smoothing, len(self.critics), self.options.loss == "huber",
            steps, self.lr, self.max_norm, tau,
        )  # fmt: skip


@vector_kernel
def _update_critics(
    actor: np.ndarray,
    actor_sizes: np.ndarray,
    first: np.ndarray,
    twin: np.ndarray,
    sizes: np.ndarray,
    obs: np.ndarray,
    action: np.ndarray,
    reward: np.ndarray,
    next_obs: np.ndarray,
    discount: np.ndarray,
    weight: np.ndarray,
    smoothing: np.ndarray,
    critics: int,
    huber: bool,
    steps: int,
    rate: float,
    max_norm: float,
    tau: float,
) -> tuple[np.ndarray, float, float]:
    """The |δ|, the loss and the mean Q. With `steps` 0 nothing is changed."""
    (count, features), actions = obs.shape, action.shape[1]
    taken, following = columns(obs, actions), columns(next_obs, actions)
    proposed = forward(actor[TARGET], actor_sizes, following[:features])[-1]
    for j in range(actions):
        for i in range(count):
            taken[features + j, i] = action[i, j]
            smoothed = np.tanh(proposed[j, i]) + smoothing[i, j]
            following[features + j, i] = np.sign(smoothed) if abs(smoothed) > 1 else smoothed
    next_q = forward(first[TARGET], sizes, following)[-1]
    twin_q = forward(twin[TARGET], sizes, following)[-1] if critics == 2 else next_q

    errors, largest = np.empty(count, np.float32), np.zeros(count, np.float32)
    mean_loss, mean_q = 0.0, 0.0
    for k in range(critics):
        critic = twin if k else first
        activations = forward(critic[ONLINE], sizes, taken)
        values = activations[-1]
        for i in range(count):
            target = reward[i] + discount[i] * np.minimum(next_q[0, i], twin_q[0, i])
            errors[i] = values[0, i] - target
            largest[i] = np.maximum(largest[i], abs(errors[i]))
            mean_q += values[0, i] / (count * critics)
        loss, slope = td_loss(errors, weight, huber)
        mean_loss += loss / critics
        if steps:
            gradient = weight_gradient(critic[ONLINE], activations, slope)
            descend(critic, gradient, steps, rate, max_norm, tau)
    return largest, mean_loss, mean_q


@vector_kernel
def _update_actor(
    actor: np.ndarray,
    sizes: np.ndarray,
    critic: np.ndarray,
    critic_sizes: np.ndarray,
    obs: np.ndarray,
    weight: np.ndarray,
    steps: int,
    rate: float,
    max_norm: float,
    tau: float,
) -> float:
    """Climb the critic's estimate of the actor's own actions. Returns the loss."""
    (count, features), actions = obs.shape, sizes[-1]
    inputs = columns(obs, actions)
    activations = forward(actor[ONLINE], sizes, inputs[:features])
    proposed = activations[-1]
    for j in range(actions):
        for i in range(count):
            inputs[features + j, i] = np.tanh(proposed[j, i])
    judged = forward(critic[ONLINE], critic_sizes, inputs)
    values, by_value, loss = judged[-1], np.empty((1, count), np.float32), 0.0
    for i in range(count):
        by_value[0, i] = -weight[i] / count
        loss += by_value[0, i] * values[0, i]
    slope = input_gradient(critic[ONLINE], judged, by_value)[features:]
    for j in range(actions):
        for i in range(count):
            slope[j, i] *= 1 - inputs[features + j, i] ** 2  # The derivative of tanh.
    descend(actor, weight_gradient(actor[ONLINE], activations, slope), steps, rate, max_norm, tau)
    return loss
