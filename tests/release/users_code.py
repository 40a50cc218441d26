"""The classes that release 0.1.0's runs name, after the upgrade steps of CHANGELOG.md."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete

from relive.agents import DDPG, DQN, Agent, AgentOptions, Learner
from relive.agents.exploration import EpsilonGreedy
from relive.agents.networks.network import Network
from relive.memory import Sampler


class Gauges(gym.Env):
    """Pays for repeating the switch's position, in proportion to a level in the hundreds."""

    observation_space = Dict(switch=Discrete(3), level=Box(0, 500, (2,)))
    action_space = Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 12
        return self.look(), {}

    def step(self, action):
        reward = float(self.shown["level"][0]) / 100 * (action == self.shown["switch"])
        self.left -= 1
        return self.look(), reward, self.left == 0, False, {}

    def look(self):
        level = self.np_random.uniform(0, 500, 2).astype(np.float32)
        self.shown = {"switch": int(self.np_random.integers(3)), "level": level}
        return self.shown


class Picture(Gauges):
    observation_space = Box(0, 255, (8, 8, 1), np.uint8)

    def look(self):
        picture = np.zeros((8, 8, 1), np.uint8)
        picture[super().look()["switch"]] = 200
        return picture


class Newest(Sampler):
    def __init__(self, share: float = 0.5):
        self.share = share

    def reset(self):
        self.last = 0

    def added(self, slot):
        self.last = slot

    def sample(self, count):
        slots = self.rng.integers(self.table.size, size=count)
        slots[: int(self.share * count)] = self.last
        return slots, None


class ScratchOptions(AgentOptions):
    double: bool
    dueling: bool
    epsilon: float
    epsilon_final: float
    epsilon_steps: int
    epsilon_hold: int


class Scratch(Agent):
    """Q-learning that bootstraps from a state-value network."""

    Options = ScratchOptions
    action_type = Discrete

    def build(self, observation_space, action_space):
        self.policy = self.make_policy(observation_space, action_space)
        self.explorer = EpsilonGreedy(self.policy, 1, self.rng)
        self.q = Learner(self.policy.network, self.device)
        self.v = Learner(Network(self.policy.encode, self.options.hidden, 1), self.device)
        self.learners = {"q": self.q, "v": self.v}

    def act(self, obs):
        return self.explorer.act(obs, 0.3)

    def differences(self, batch):
        obs, action, reward, next_obs, discount, _ = batch
        target = reward + discount * self.v.target(next_obs)[:, 0]
        return self.q.online(obs).gather(1, action)[:, 0] - target

    def improve(self, batch):
        errors = self.differences(batch)
        loss = self.loss(errors, batch.weight)
        self.q.minimize(loss, self.lr_tensor, self.max_norm)
        gap = self.v.online(batch.obs)[:, 0] - self.expect(batch.obs).detach()
        self.v.minimize(self.loss(gap, batch.weight), self.lr_tensor, self.max_norm)
        return errors.abs(), {"loss/q": loss}

    def errors(self, batch):
        return self.differences(batch).abs()

    def expect(self, obs):
        return self.q.online(obs).amax(dim=1)


class Watchful(DQN):
    def improve(self, batch, *extras):
        errors, metrics = super().improve(batch, *extras)
        return errors.sqrt(), {**metrics, "worst": errors.max()}

    def targets(self, batch):
        return super().targets(batch).clamp(-5, 5)


class Absolute(DDPG):
    def loss(self, errors, weight):
        return (weight * errors.abs()).mean()

    @torch.no_grad()
    def targets(self, batch, smoothing):
        return 0.9 * super().targets(batch, smoothing)
