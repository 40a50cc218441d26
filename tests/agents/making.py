"""Small agents, and batches for them."""

import numpy as np
from toy_envs import ACTIONS, OBSERVATIONS

from relive.agents import DDPG, DQN, SAC, Rainbow, build_agent
from relive.common.nested import map_parts
from relive.memory import Batch

ENGINES = ["torch", "fused"]
AGENTS = [DQN, Rainbow, DDPG, SAC]
TD3 = {"twin": True, "smoothing": 0.2, "smoothing_clip": 0.3, "actor_delay": 2}
RAW = {"normalize_obs": False, "normalize_reward": False, "layer_norm": False, "heavy_tails": False}
"""For results that are worked by hand."""


def build(cls, engine, obs=OBSERVATIONS["vector"], action=None, seed=0, **changes):
    """The agent, and why it is not on the fused engine."""
    if action is None:
        action = ACTIONS["discrete" if issubclass(cls, DQN) else "lopsided"]
    return build_agent(cls, obs, action, cls.Options(**changes), seed, engine, batch_size=16)


def make(cls, engine="fused", *args, **changes):
    return build(cls, engine, *args, **changes)[0]


def samples(space, count):
    return map_parts(
        lambda _, *rows: np.array(rows), space, *(space.sample() for _ in range(count))
    )


def random_batch(agent, seed, count=16):
    rng, observations = np.random.default_rng(seed), agent.policy.observation_space
    for space in (observations, actions := agent.policy.action_space):
        space.seed(seed)
    obs, action, next_obs = (samples(x, count) for x in (observations, actions, observations))
    reward, discount = 2 * rng.normal(size=count), rng.choice([0, 0.9], count)
    return Batch(obs, action, reward, next_obs, discount, rng.random(count), np.arange(count))


def bandit_batch(action, reward):
    """One state, and every step ends its episode."""
    count = len(reward)
    obs = np.zeros((count, 3), np.float32)
    return Batch(obs, action, reward, obs, np.zeros(count), np.ones(count), np.arange(count))


def numbers(agent):
    return np.concatenate([learner.data.numpy() for learner in agent.learners.values()], axis=1)


def assert_alike(ours, theirs, tolerance=1e-4):
    for row, expected in zip(numbers(ours), numbers(theirs), strict=True):
        assert np.linalg.norm(row - expected) <= tolerance * np.linalg.norm(expected)


def train(agent, steps):
    for step in steps:
        agent.advance(step)
        agent.update(random_batch(agent, step))
    return agent
