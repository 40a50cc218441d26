"""Tasks whose observations hide a part of their state."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box


def without_velocities(name: str, kept: list[int]) -> gym.Env:
    env = gym.make(name)
    space = Box(env.observation_space.low[kept], env.observation_space.high[kept])
    return gym.wrappers.TransformObservation(env, lambda obs: obs[kept], space)


def cartpole() -> gym.Env:
    return without_velocities("CartPole-v1", [0, 2])


def pendulum() -> gym.Env:
    return without_velocities("Pendulum-v1", [0, 1])


class Slider(gym.Env):
    """Holds a drifting slider at 0 for 50 steps, with a motor that obeys three steps late."""

    observation_space, action_space = Box(-5, 5, (1,)), Box(-1, 1, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.place, self.orders = self.np_random.uniform(-3, 3), [0.0] * 3
        return np.float32([self.place]), {}

    def step(self, action: Any) -> Any:
        self.orders.append(float(action[0]))
        moved = self.place + self.orders[-4] / 2 + self.np_random.normal(0, 0.05)
        self.place = min(max(moved, -5), 5)
        return np.float32([self.place]), -abs(self.place), False, len(self.orders) == 53, {}


class Reactor(gym.Env):
    """A cooled tank reactor, whose concentration must follow a set point for 120 steps.

    The concentration is reported two steps late and with noise, and the temperature not at all.
    """

    observation_space, action_space = Box(0.5, 1.1, (2,)), Box(295, 302, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.samples, self.heat, self.coolant, self.clock = [0.877] * 3, 324.5, 300.0, 0
        return self.report(), {}

    def step(self, action: Any) -> Any:
        left = self.samples[-1]
        for _ in range(20):
            burnt = 7.2e10 * math.exp(-8750 / self.heat) * left
            cooling = 2.092 * (self.heat - self.coolant)
            left += (1 - left - burnt) / 48
            self.heat += (350 - self.heat + 209.2 * burnt - cooling) / 48
        cost = 100 * abs(left - self.set_point) + abs(float(action[0]) - self.coolant) / 20
        self.samples.append(left)
        self.coolant, self.clock = float(action[0]), self.clock + 1
        return self.report(), -cost, False, self.clock == 120, {}

    def report(self) -> np.ndarray:
        if self.clock % 30 == 0:
            self.set_point = self.np_random.uniform(0.85, 0.91)
        return np.float32([self.np_random.normal(self.samples[-3], 0.002), self.set_point])
