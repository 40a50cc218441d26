"""Code that a user wrote against release 0.2.0. It must keep working as it is: never edit it."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from torch import nn

from relive.agents import Agent, AgentOptions
from relive.agents.exploration import Noise
from relive.agents.learner import Learner


class Panel(gym.Env):
    """Pays for pressing the row that is lit. One other row is always out of order."""

    observation_space = Dict(screen=Box(0, 255, (12, 12, 1), np.uint8), volts=Box(0, 400, (2,)))
    action_space = MultiDiscrete([3, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 12
        return self.look(), {}

    def step(self, action):
        assert self.action_masks()[action[0]]
        reward = float(action[0] == self.row) - 0.25 * action[1]
        self.left -= 1
        return self.look(), reward, self.left == 0, False, {}

    def action_masks(self):
        return np.arange(5) != (self.row + 1) % 3

    def look(self):
        self.row = int(self.np_random.integers(3))
        screen = np.full((12, 12, 1), 30, np.uint8)
        screen[4 * self.row] = 200
        return {"screen": screen, "volts": self.np_random.uniform(0, 400, 2).astype(np.float32)}


class Slider(gym.Env):
    """A point on a line, and a place to move it to."""

    line = Box(-5, 5, (1,))
    observation_space = Dict(achieved_goal=line, desired_goal=line)
    action_space = Box(-0.5, 0.5, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform(-1, 1, (2, 1)).astype(np.float32)
        self.left = 8
        return {"achieved_goal": self.place, "desired_goal": self.goal}, {}

    def step(self, action):
        self.place, self.left = self.place + action, self.left - 1
        info = {"effort": float(action[0] ** 2)}
        reward = float(self.compute_reward(self.place, self.goal, info))
        obs = {"achieved_goal": self.place, "desired_goal": self.goal}
        return obs, reward, False, self.left == 0, info

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -np.abs(achieved_goal - desired_goal)[..., 0] - info["effort"]


class Gated(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.value, self.gate = nn.Linear(inputs, 8), nn.Linear(inputs, 8)
        self.last = nn.Linear(8, outputs)

    def forward(self, x):
        return self.last(self.value(x) * self.gate(x).sigmoid())


class MellowOptions(AgentOptions):
    softness: float = 0.5


class Mellow(Agent):
    """Q-learning with a soft maximum in its target."""

    Options, action_type = MellowOptions, Discrete

    def build(self, observation_space, action_space):
        self.policy = self.make_policy(observation_space, action_space)
        self.q = Learner(self.policy.network, self.device)
        self.learners = {"q": self.q}
        self.explorer = Noise(1.0, self.rng)

    def act(self, obs):
        values = self.policy.forward(self.policy.encode(obs))
        return self.policy.choices.best(values + self.rng.gumbel(size=values.shape))

    def act_randomly(self, count):
        return self.policy.choices.best(self.rng.random((count, self.policy.choices.width)))

    def encode_actions(self, actions):
        return self.policy.choices.to_index(actions)

    def expect(self, obs):
        return self.q.online(obs).amax(dim=1)

    def differences(self, batch):
        softness = self.options.softness
        later = softness * torch.logsumexp(self.q.target(batch.next_obs) / softness, dim=1)
        chosen = self.q.online(batch.obs).gather(1, batch.action)[:, 0]
        return chosen - batch.reward - batch.discount * later

    def errors(self, batch):
        return self.differences(batch).abs()

    def improve(self, batch):
        errors = self.differences(batch)
        loss = self.loss(errors, batch.weight)
        self.q.minimize(loss, self.lr_tensor, self.max_norm)
        if self.update_tau:
            self.q.follow(self.update_tau)
        return errors.abs(), {"loss/q": loss}
