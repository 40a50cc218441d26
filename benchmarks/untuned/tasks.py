"""Twelve tasks for which Relive has no preset: classic ones in scrambled units, and home-made ones.

A home-made task has a `rule`, a sensible hand-written policy, to show what can be earned.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete


class Scrambled(gym.Wrapper):
    """Each reading has its own unit and zero, one more never changes, and the pay is scaled."""

    def __init__(self, env: Any, pay: float) -> None:
        super().__init__(env)
        rng, size = np.random.default_rng(7), env.observation_space.shape[0]
        self.unit = 10.0 ** rng.permutation(np.linspace(-3, 3, size))
        self.zero, self.pay = self.unit * rng.uniform(-50, 50, size), pay
        self.observation_space = Box(-np.inf, np.inf, (size + 1,))

    def read(self, obs: np.ndarray) -> np.ndarray:
        return np.float32([*(obs * self.unit + self.zero), 230.0])

    def reset(self, **kwargs: Any) -> Any:
        obs, info = self.env.reset(**kwargs)
        return self.read(obs), info

    def step(self, action: Any) -> Any:
        obs, reward, *rest = self.env.step(action)
        return self.read(obs), float(reward) * self.pay, *rest


class HomeMade(gym.Env):
    """Subclasses keep their readings in `now`. Episodes are cut after `length` steps."""

    length: int
    now: list[float]

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.clock, self.over, self.now = 0, False, self.begin()
        return np.float32(self.now), {}

    def step(self, action: Any) -> Any:
        reward = self.move(action)
        self.clock += 1
        return np.float32(self.now), reward, self.over, self.clock == self.length, {}


class Warehouse(HomeMade):
    """Stock-keeping. An order arrives the next day, and demand peaks at the weekend."""

    observation_space, action_space, length = Box(0, np.inf, (3,)), Box(0, 250, (1,)), 42

    def begin(self) -> list[float]:
        return [100, 0, 0]

    def move(self, action: Any) -> float:
        stock, arriving, day = self.now
        sold = min(stock + arriving, self.np_random.gamma(16, 10 if day >= 5 else 6))
        self.now = [stock + arriving - sold, float(action[0]), (day + 1) % 7]
        return 45 * sold - 30 * float(action[0]) - 2 * self.now[0]

    def rule(self) -> Any:
        stock, arriving, day = self.now
        today, tomorrow = (160 if d % 7 >= 5 else 96 for d in (day, day + 1))
        return [np.clip(1.3 * tomorrow - max(0, stock + arriving - today), 0, 250)]


class Thermostat(HomeMade):
    """Holds a room at a set temperature, in kelvin, with a heater of 6,000 W that warms slowly."""

    observation_space, action_space, length = Box(0, 400, (4,)), Box(0, 6000, (1,)), 96

    def begin(self) -> list[float]:
        room, outside, wanted = self.np_random.uniform([288, 268, 291], [296, 285, 296])
        return [room, room, outside, wanted]

    def move(self, action: Any) -> float:
        room, radiator, outside, wanted = self.now
        flow = radiator - room
        radiator += float(action[0]) / 500 - 0.3 * flow
        room += 0.04 * flow - 0.04 * (room - outside)
        self.now = [room, radiator, outside + self.np_random.normal(0, 0.2), wanted]
        return -0.02 * abs(room - wanted) - 1e-6 * float(action[0])

    def rule(self) -> Any:
        room, radiator, outside, wanted = self.now
        flow = wanted - outside + 12 * (wanted - room)
        return [np.clip(500 * (flow - 0.7 * (radiator - room)), 0, 6000)]


class Docking(HomeMade):
    """Brings a boat to a berth, on map coordinates in metres, with two thrusters in newtons."""

    observation_space, action_space, length = Box(-np.inf, np.inf, (4,)), Box(-900, 900, (2,)), 60
    berth = np.array([52_000.0, 8_400.0])

    def begin(self) -> list[float]:
        return [*(self.berth + self.np_random.uniform(-80, 80, 2)), 0, 0]

    def move(self, action: Any) -> float:
        speed = 0.9 * np.array(self.now[2:]) + np.asarray(action) / 1000
        self.now = [*(self.now[:2] + speed), *speed]
        return -math.dist(self.now[:2], self.berth)

    def rule(self) -> Any:
        return np.clip(300 * (self.berth - self.now[:2]) - 900 * np.array(self.now[2:]), -900, 900)


class Press(HomeMade):
    """Runs a press slowly or fast, or services it. Wear brings rare and costly breakdowns."""

    observation_space, action_space, length = Box(0, np.inf, (2,)), Discrete(3), 100

    def begin(self) -> list[float]:
        return [0, self.np_random.uniform(800, 2400)]

    def move(self, action: Any) -> float:
        hours, price = self.now
        broken = action > 0 and self.np_random.random() < (hours / 900) ** 4
        hours = 0 if broken or action == 0 else hours + (15, 60)[action - 1]
        self.now = [hours, self.np_random.uniform(800, 2400)]
        return -20_000 if broken else (-3000, price, 1.6 * price)[action]

    def rule(self) -> Any:
        hours, price = self.now
        return 0 if hours > 220 + price / 10 else 1 + (price > 1600)


class Battery(HomeMade):
    """Sells, holds or buys a kilowatt-hour each hour, at a price that follows the day."""

    observation_space, action_space, length = Box(0, np.inf, (3,)), Discrete(3), 96

    def begin(self) -> list[float]:
        return [0, 0, 0.2]

    def move(self, action: Any) -> float:
        charge, hour, price = self.now
        change = min(max(charge + 1000 * (action - 1), 0), 6000) - charge
        tide = 0.08 * math.sin(2 * math.pi * (hour + 1) / 24)
        self.now = [charge + change, (hour + 1) % 24, 0.2 - tide + self.np_random.normal(0, 0.02)]
        return -change / 1000 * price * (1 if change > 0 else 0.9)

    def rule(self) -> Any:
        return 1 + (self.now[2] < 0.15) - (self.now[2] > 0.25)


class Maze(HomeMade):
    """Pays 500 at the far corner, and nothing elsewhere. Positions are in millimetres."""

    observation_space, action_space, length = Box(0, np.inf, (2,)), Discrete(4), 100
    plan = (
        ">>v#>>>v",
        "^#v#^#>v",
        "^#>>^#>v",
        "^#^####v",
        ">>^<#>>v",
        "###^#>>v",
        "v<<^#>>v",
        ">>>^#>>*",
    )

    def begin(self) -> list[float]:
        return [250.0 * self.np_random.integers(5), 0]

    def move(self, action: Any) -> float:
        row, column = (int(x / 250) for x in self.now)
        row, column = row + (-1, 1, 0, 0)[action], column + (0, 0, -1, 1)[action]
        if 0 <= row < 8 and 0 <= column < 8 and self.plan[row][column] != "#":
            self.now, self.over = [250.0 * row, 250.0 * column], self.plan[row][column] == "*"
        return 500.0 * self.over

    def rule(self) -> Any:
        return "^v<>".index(self.plan[int(self.now[0] / 250)][int(self.now[1] / 250)])


class Task(NamedTuple):
    source: str | Callable[[], HomeMade]
    steps: int
    pay: float
    """What the reward is multiplied by when scrambled."""
    best: float | None = None
    """A score that tuned agents reach on a classic task."""


CHOOSING = {
    "Pendulum": Task("Pendulum-v1", 20_000, 1000, -150),
    "MountainCarContinuous": Task("MountainCarContinuous-v0", 50_000, 0.001, 95),
    "Warehouse": Task(Warehouse, 20_000, 0.001),
    "CartPole": Task("CartPole-v1", 100_000, 0.001, 500),
    "MountainCar": Task("MountainCar-v0", 100_000, 300, -100),
    "Press": Task(Press, 100_000, 0.001),
}
"""The defaults are chosen on these."""
REPORTING = {
    "InvertedPendulum": Task("InvertedPendulum-v5", 15_000, 0.01, 1000),
    "Thermostat": Task(Thermostat, 10_000, 1000),
    "Docking": Task(Docking, 10_000, 0.001),
    "Acrobot": Task("Acrobot-v1", 100_000, 500, -80),
    "Battery": Task(Battery, 50_000, 1000),
    "Maze": Task(Maze, 100_000, 0.002),
}
TASKS = CHOOSING | REPORTING


def make(name: str, control: bool = False) -> gym.Env:
    """The `control` has the other units: plain if the task is classic, and else scrambled."""
    source, _, pay, _ = TASKS[name]
    classic = isinstance(source, str)
    env = gym.make(source) if classic else source()
    return Scrambled(env, pay) if classic != control else env


def score(env: gym.Env, policy: Callable[[Any], Any]) -> float:
    """The mean return of 30 fixed episodes, in the task's unscrambled reward."""
    total = 0.0
    for seed in range(10_000, 10_030):
        (obs, _), over = env.reset(seed=seed), False
        while not over:
            obs, reward, terminated, truncated, _ = env.step(policy(obs))
            total, over = total + float(reward), terminated or truncated
    return total / 30 / (env.pay if isinstance(env, Scrambled) else 1)
