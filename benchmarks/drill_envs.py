"""Small environments for the crash drill, with each kind of observation that a run can store."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Tuple


class Reach(gym.Env[Any, Any]):
    """Move a point to a goal."""

    def __init__(self) -> None:
        self.action_space = place = Box(-1, 1, (2,))
        self.observation_space = Dict(achieved_goal=place, desired_goal=place)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        (self.at, self.goal), self.time = np.float32(self.np_random.uniform(-1, 1, (2, 2))), 0
        return {"achieved_goal": self.at, "desired_goal": self.goal}, {}

    def step(self, action: Any) -> Any:
        self.at, self.time = np.clip(self.at + 0.2 * action, -1, 1), self.time + 1
        reward = float(self.compute_reward(self.at, self.goal, {}))
        obs = {"achieved_goal": self.at, "desired_goal": self.goal}
        return obs, reward, False, self.time == 23, {"is_success": reward == 0}

    def compute_reward(self, achieved: Any, desired: Any, info: Any) -> Any:
        return -np.float32(np.linalg.norm(achieved - desired, axis=-1) > 0.2)


class Corridor(gym.Env[Any, Any]):
    """Walk to the end, seen by a camera and two sensors. A mask forbids walking off the start."""

    action_space = Discrete(3)
    observation_space = Dict(
        image=Box(0, 255, (36, 36), np.uint8), sensors=Tuple([Discrete(9), Box(0, 1000, (1,))])
    )

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.at, self.time = int(self.np_random.integers(6)), 0
        return self._look()

    def step(self, action: Any) -> Any:
        self.at, self.time = self.at + int(action) - 1, self.time + 1
        obs, info = self._look()
        return obs, float(self.at == 8), self.at == 8, self.time == 31, info

    def _look(self) -> Any:
        image = np.zeros((36, 36), np.uint8)
        image[:, 4 * self.at : 4 * self.at + 4] = self.np_random.integers(100, 256)
        obs = {"image": image, "sensors": (self.at, np.float32([30 * self.time]))}
        return obs, {"action_mask": np.int8([self.at > 0, 1, 1])}


def pictures() -> gym.Env[Any, Any]:
    """The corridor's camera alone."""
    image = Corridor.observation_space["image"]
    return gym.wrappers.TransformObservation(Corridor(), lambda obs: obs["image"], image)


class Winch(gym.Env[Any, Any]):
    """A gear and a throttle, a sensor that glitches, a rare fine, and a load that grows."""

    observation_space = Box(-np.inf, np.inf, (2,), np.float64)
    action_space = Tuple([Discrete(2), Box(-1, 1, (1,))])
    load = 0.0

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.height, self.time, self.load = 0.0, 0, self.load + 0.01
        return np.array([self.height, self.load]), {}

    def step(self, action: Any) -> Any:
        gear, (throttle,) = action
        self.height, self.time = self.height + (1 + gear) * throttle - self.load, self.time + 1
        glitch, fine = self.np_random.random(2) < 0.01
        obs = np.array([-9999 if glitch else self.height, self.load])
        return obs, -abs(self.height - 3) - 1e5 * fine, bool(fine), self.time == 19, {}

    def state(self) -> float:
        return self.load

    def restore(self, state: float) -> None:
        self.load = state
