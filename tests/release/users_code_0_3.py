"""Code that a user wrote against release 0.3.0. It must keep working as it is: never edit it."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete

from relive.agents import DQN, Agent, AgentOptions, Learner


class Oven(gym.Env):
    """A thermometer that glitches, a rare heavy fine, and a lining that wears with each episode."""

    observation_space = Box(-np.inf, np.inf, (2,), np.float64)
    action_space = Dict(fan=Discrete(2), heat=Box(0, 5, (1,)))

    def __init__(self, wanted=500):
        self.wanted, self.wear = wanted, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.kelvin, self.time, self.wear = self.np_random.uniform(480, 520), 0, self.wear + 1
        return np.array([self.kelvin, self.wear]), {}

    def step(self, action):
        self.kelvin += action["heat"][0] - 3 * action["fan"] - 0.01 * self.wear
        self.time += 1
        glitch, fined = self.np_random.random(2) < 0.03
        reward = -abs(self.kelvin - self.wanted) - 1e5 * fined
        obs = np.array([-9999 if glitch else self.kelvin, self.wear])
        return obs, reward, bool(fined), self.time == 12, {}

    def state(self):
        return {"wear": self.wear}

    def restore(self, state):
        self.wear = state["wear"]


def thermostat(obs):
    return {"fan": int(obs[0] > 500), "heat": np.float32([1.5])}


class Reducible(DQN):
    def priorities(self, batch, errors):
        targets = self.targets(batch)
        lagging = self.q.target(batch.obs).gather(1, batch.action)[:, 0] - targets
        return ((self.values(batch) - targets).square() - lagging.square()).relu() + 0.01


class AveragingOptions(AgentOptions):
    rate: float = 0.1


class Averaging(Agent):
    """Q-learning on rewards less their running mean, which a checkpoint holds unasked."""

    Options, action_type = AveragingOptions, Discrete

    def build(self, observation_space, action_space):
        self.policy = self.make_policy(observation_space, action_space)
        self.q = Learner(self.policy.network, self.device)
        self.learners = {"q": self.q}
        self.usual = torch.zeros(())

    def act(self, obs):
        values = self.policy.forward(self.policy.encode(obs))
        return self.policy.choices.best(values + self.rng.gumbel(size=values.shape))

    def expect(self, obs):
        return self.q.online(obs).amax(dim=1)

    def improve(self, batch):
        self.usual.lerp_(batch.reward.mean(), self.options.rate)
        later = batch.discount * self.q.target(batch.next_obs).amax(dim=1)
        values = self.q.online(batch.obs).gather(1, batch.action)[:, 0]
        errors = values - (batch.reward - self.usual + later)
        self.q.minimize(loss := self.loss(errors, batch.weight), self.lr_tensor, self.max_norm)
        return errors.abs(), {"loss/q": loss}
