"""Behaviour policies: a policy with its exploration, and what it keeps for each environment.

They act and never learn. How much to explore follows a schedule, which is the agent's.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..common.compiled import light_kernel
from ..common.state import State
from .networks.arrays import Array
from .networks.noisy import noise_sizes
from .networks.policy import Policy

LOG_STD_RANGE = -10.0, 2.0


def linear(start: float, end: float | None, step: int, horizon: int) -> float:
    """From `start` at step 0 to `end` at step `horizon` and after. No `end` means no change."""
    return start if end is None else start + (end - start) * min(1.0, step / horizon)


class Explorer:
    """What acting carries from one step of an episode to the next. This base carries nothing."""

    def reset(self, stream: int) -> None:
        """Environment `stream` is starting a new episode."""

    def state(self) -> State:
        return {}

    def restore(self, state: State) -> None:
        pass


class EpsilonGreedy(Explorer):
    """Replaces a share ε of the greedy actions with legal random ones, branch by branch.

    Each random action is held for `hold` steps on average (as in Dabney et al. 2021), which finds
    what needs momentum. At 1 this is the usual ε-greedy. Noisy layers get new noise at each step.
    """

    def __init__(self, policy: Policy, hold: int, rng: np.random.Generator) -> None:
        assert policy.choices is not None
        self.policy, self.choices, self.hold, self.rng = policy, policy.choices, hold, rng
        self.noise_size = sum(noise_sizes(policy.network).values())
        self.held: dict[int, int] = {}
        """The index that the next step repeats, by environment * branches + branch."""

    def act(self, obs: Any, epsilon: float) -> np.ndarray:
        encode = self.policy.encode
        noise = [self.rng.standard_normal(self.noise_size, np.float32)] if self.noise_size else []
        greedy = self.choices.argmax(self.policy.forward(encode(obs), *noise))
        return self._explore(greedy, epsilon, encode.legal(obs) if encode.mask_size else None)

    def act_randomly(self, count: int) -> np.ndarray:
        choices = self.choices
        legal = choices.legal(np.ones((count, choices.sizes.sum()))) if choices.is_ragged else None
        return self._explore(np.zeros((count, choices.branches), np.int64), 1.0, legal)

    def _explore(self, greedy: np.ndarray, epsilon: float, legal: Array) -> np.ndarray:
        start = epsilon / (epsilon + (1 - epsilon) * self.hold)  # Longer bursts start less often.
        picks, every = greedy.reshape(-1), range(self.choices.width)
        legal = None if legal is None else legal.reshape(len(picks), -1)
        for at in range(len(picks)):
            allowed = every if legal is None else np.flatnonzero(legal[at]).tolist()
            pick = self.held.pop(at, None)
            if pick is None or pick not in allowed:
                if self.rng.random() >= start:
                    continue
                pick = allowed[int(self.rng.random() * len(allowed))]
            picks[at] = pick
            if self.rng.random() * self.hold >= 1:
                self.held[at] = pick
        return self.choices.to_env(picks.reshape(greedy.shape))

    def reset(self, stream: int) -> None:
        for branch in range(self.choices.branches):
            self.held.pop(stream * self.choices.branches + branch, None)

    def state(self) -> State:
        return {"held": sorted(self.held.items())}

    def restore(self, state: State) -> None:
        self.held = {int(at): int(pick) for at, pick in state["held"]}


class Noise(Explorer):
    """An Ornstein-Uhlenbeck process for each environment, with a standard deviation of 1.

    Each step it forgets a share `theta` of its value. At `theta` = 1 it is plain Gaussian noise;
    below, it pushes one way for about `1 / theta` steps, which finds what needs momentum.
    Several thetas give a sum of processes, which resembles pink noise (Eberhard et al. 2023).
    After an episode it restarts from 0, so it is weaker in the first `1 / theta` steps of the next.
    """

    def __init__(self, theta: float | Sequence[float], rng: np.random.Generator) -> None:
        self.theta, self.rng = np.array(theta, np.float64).ravel(), rng
        self.value = np.zeros((0, 0), np.float32)
        """For each environment, each action's processes side by side."""

    def draw(self, shape: tuple[int, ...]) -> np.ndarray:
        """The next value: (environments, action dimensions)."""
        fresh = self.rng.standard_normal(math.prod(shape) * len(self.theta), np.float32)
        before = self.value.ravel() if self.value.size == fresh.size else fresh[:0]
        _drift(
            total := np.empty(len(fresh) // len(self.theta), np.float32), fresh, before, self.theta
        )
        self.value = fresh.reshape(shape[0], -1)
        return total.reshape(shape)

    def reset(self, stream: int) -> None:
        self.value[stream : stream + 1] = 0

    def state(self) -> State:
        return {"value": self.value}

    def restore(self, state: State) -> None:
        self.value = np.array(state["value"], np.float32)


@light_kernel
def _drift(total: np.ndarray, fresh: np.ndarray, before: np.ndarray, theta: np.ndarray) -> None:
    """Turn `fresh` noise into the processes' next values, and sum each action's into `total`."""
    total[:] = 0
    for i in range(len(fresh)):
        if len(before):
            keep = 1 - theta[i % len(theta)]
            fresh[i] = keep * before[i] + math.sqrt(1 - keep**2) * fresh[i]
        total[i // len(theta)] += fresh[i] / math.sqrt(len(theta))


class ActionNoise(Noise):
    """Continuous actions with noise: added to a deterministic actor's, or a Gaussian one's own."""

    def __init__(
        self, policy: Policy, theta: float | Sequence[float], rng: np.random.Generator
    ) -> None:
        super().__init__(theta, rng)
        self.policy = policy

    def act(self, obs: Any, sigma: float = 1.0) -> np.ndarray:
        policy = self.policy
        outputs = policy.forward(policy.encode(obs))
        noise = sigma * self.draw((len(outputs), policy.scale.size))
        if policy.spec.gaussian:
            mean, log_std = gaussian(outputs)
            unit: np.ndarray = np.tanh(mean + np.exp(log_std) * noise)
        else:
            unit = np.tanh(outputs) + noise
        return policy.scale.to_env(unit)


def gaussian(outputs: Array) -> tuple[Array, Array]:
    """A Gaussian actor's means and log standard deviations, before tanh squashes the actions."""
    size = outputs.shape[1] // 2
    return outputs[:, :size], outputs[:, size:].clip(*LOG_STD_RANGE)
