"""Small environments with goals, in Gymnasium-Robotics' interface."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete


class Switches(gym.Env):
    """Set a row of switches as shown, at one switch a step. Each step short of that costs `pay`."""

    def __init__(self, count=4, pay=1.0):
        self.count, self.pay, row = count, pay, Box(0, 1, (count,))
        self.observation_space = Dict(achieved_goal=row, desired_goal=row)
        self.action_space = Discrete(count)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.now, self.goal = np.float32(self.np_random.random((2, self.count)) < 0.5)
        self.steps = 0
        return {"achieved_goal": self.now.copy(), "desired_goal": self.goal}, {}

    def step(self, action):
        self.now[action] = 1 - self.now[action]
        self.steps += 1
        obs = {"achieved_goal": self.now.copy(), "desired_goal": self.goal}
        info = {"wear": action / 8, "label": "text"}
        done = bool(self.compute_terminated(self.now, self.goal, info))
        reward = float(self.compute_reward(self.now, self.goal, info))
        return obs, reward, done, self.steps == self.count, info | {"is_success": done}

    def compute_terminated(self, achieved, desired, info):
        return np.all(achieved == desired, axis=-1)

    def compute_reward(self, achieved, desired, info):
        return self.pay * (self.compute_terminated(achieved, desired, info) - 1.0)


class Wearing(Switches):
    def compute_reward(self, achieved, desired, info):
        return super().compute_reward(achieved, desired, info) - info["wear"]


class Prize(Switches):
    """Pays only at the goal. Each other step costs `cost`."""

    def __init__(self, count, pay, cost):
        super().__init__(count, pay)
        self.cost = cost

    def compute_reward(self, achieved, desired, info):
        return np.where(self.compute_terminated(achieved, desired, info), self.pay, -self.cost)


class Unfinished(Switches):
    """Leaves `compute_terminated` as Gymnasium-Robotics' `GoalEnv` has it."""

    def step(self, action):
        self.now[action] = 1 - self.now[action]
        self.steps += 1
        obs = {"achieved_goal": self.now.copy(), "desired_goal": self.goal}
        return obs, np.all(self.now == self.goal) - 1.0, False, self.steps == self.count, {}

    def compute_terminated(self, achieved, desired, info):
        raise NotImplementedError

    def compute_reward(self, achieved, desired, info):
        return np.all(achieved == desired, axis=-1) - 1.0


class Unpaid(Unfinished):
    compute_reward = Unfinished.compute_terminated


class Guarded(Switches):
    def action_masks(self):
        return np.arange(self.count) != self.steps


class NoRule(gym.Env):
    observation_space, action_space = Switches().observation_space, Discrete(4)

    def reset(self, seed=None, options=None):
        return self.observation_space.sample(), {}
