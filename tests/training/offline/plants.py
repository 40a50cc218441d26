"""Two small plants, and their controllers' logs."""

import gymnasium as gym
import numpy as np
import pandas as pd
from gymnasium.spaces import Box, Discrete

from relive.agents import TD3

COLUMNS = "columns.observation=[x] columns.action=[push] columns.reward=pay columns.episode=run"
QUICK = "offline=true agent.hidden=[16,16] batch_size=32"
NOTED = []


def note(step, curves):
    NOTED.append((step, curves))


class Slide(gym.Env):
    """Bring x to 0. Full pushes lose about 2 in an episode of 10 steps."""

    observation_space, action_space = Box(-9, 9, (1,)), Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.time = self.np_random.uniform(-2, 2), 0
        return np.float32([self.x]), {}

    def step(self, action):
        self.x, self.time = self.x + 0.4 * np.ravel(action)[0], self.time + 1
        return np.float32([self.x]), -abs(self.x), False, self.time == 10, {}


class Switch(Slide):
    action_space = Discrete(3, start=-1)


class Unbound(TD3):
    def improve(self, batch, *extras):
        self.fit_actor(-self.expect(batch.obs).mean())
        return self.fit_critics(batch, self.targets(batch, extras[0]))


def timid(x, rng, noise):
    return np.clip(-0.15 * x + noise * rng.normal(), -1, 1)


def lazy(x, rng, noise):
    """It acts only far from 0."""
    return rng.integers(-1, 2) if rng.random() < noise else -int(np.sign(x)) * (abs(x) > 1.2)


def log(controller=timid, noise=0.2, episodes=20):
    rows, env, rng = [], Slide(), np.random.default_rng(0)
    for run in range(episodes):
        obs, _ = env.reset(seed=run)
        for _ in range(10):
            push = controller(float(obs[0]), rng, noise)
            after, pay, *_ = env.step(push)
            rows.append((f"R{run}", float(obs[0]), push, pay))
            obs = after
    frame = pd.DataFrame(rows, columns=["run", "x", "push", "pay"])
    return frame.assign(time=pd.date_range("2025-01-31 23:00", periods=len(rows), freq="10min"))
