"""A run that goes wrong without failing says so."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box
from helpers import SMALL

from relive.agents import DQN


class Greedy(gym.Env):
    """Pays for the second action, which is best at its bound, and for centring the first."""

    observation_space, action_space = Box(-1, 1, (1,)), Box(0, 8, (2,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32(self.np_random.uniform(-1, 1, 1)), {}

    def step(self, action):
        return self.reset()[0], action[1] - (action[0] - 4) ** 2, True, False, {}


class Dreamer(DQN):
    def targets(self, batch):
        return super().targets(batch) + 100


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("env=test_symptoms:Greedy agent.lr=0.01", "action 1 is stuck at a bound"),
        ("env=MountainCar env.time_limit=20", "every reward in the replay buffer is -1"),
        ("env=FrozenLake env.time_limit=3", "no reward has been seen"),
        ("env=CartPole agent=test_symptoms:Dreamer agent.gamma=0.5 agent.lr=0.01", "from 0 to 3"),
        ("env=CartPole", None),
        ("env=Pendulum agent=sac", None),
    ],
)
def test_a_symptom_is_named_with_a_cure(relive, command, words):
    output = relive.train(f"{command} {SMALL} steps=1200")
    warnings = [line for line in output.splitlines() if line.startswith("Warning at step 1,200")]
    assert len(warnings) == (words is not None)
    assert all(words in line and "try " in line.lower() for line in warnings)


class Fading(Greedy):
    """Its evaluations score as listed."""

    def __init__(self, scores):
        self.scores = iter(scores)

    def step(self, action):
        return self.reset()[0], next(self.scores, 0.0), True, False, {}


@pytest.mark.parametrize(
    ("scores", "warned"), [("0,10,4", True), ("0,10,6", False), ("99,100,99", False)]
)
def test_a_last_policy_far_below_the_best_is_pointed_out(relive, scores, warned):
    env = f"env=test_symptoms:Fading +env.kwargs.scores=[{scores}]"
    output = relive.train(f"{env} {SMALL} steps=1200 eval.every=400")
    assert ("the score has fallen" in output) == warned
