"""A run that goes wrong without failing says so."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from helpers import IDLE, SMALL, omits

from relive.agents import DQN


class Greedy(gym.Env):
    """Pays for the second action, which is best at its bound, and for centring the first."""

    observation_space, action_space = Box(-1, 1, (1,)), Box(0, 8, (2,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32(self.np_random.uniform(-1, 1, 1)), {}

    def step(self, action):
        return self.reset()[0], action[1] - (action[0] - 4) ** 2, True, False, {}


class Motor(gym.Env):
    """Obeys commands from -1 to 1, whatever `bound` declares."""

    observation_space = Box(-np.inf, np.inf, (1,))

    def __init__(self, bound):
        self.action_space = Box(-bound, bound, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x = np.float32(self.np_random.uniform(-3, 3, 1))
        return self.x, {}

    def step(self, action):
        self.x = np.float32(0.9 * self.x + action.clip(-1, 1) + self.np_random.normal(0, 0.1))
        return self.x, -abs(self.x[0]), False, False, {}


@pytest.mark.parametrize("bound", [1, 2, 100])
def test_bounds_far_beyond_what_is_obeyed_are_named(relive, bound):
    output = relive.train(f"env=test_symptoms:Motor +env.kwargs.bound={bound} {SMALL} steps=1100")
    assert (f"bounds of the action are -{bound} and {bound}" in output) == (bound == 100)


class Dreamer(DQN):
    def targets(self, batch):
        return super().targets(batch) + 100


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("env=test_symptoms:Greedy agent=ddpg agent.lr=0.01", "action 1 is stuck at a bound"),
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


class Door(gym.Env):
    """The second action opens it, and the first does nothing."""

    observation_space, action_space = Discrete(1), Discrete(2)

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, float(action), bool(action), False, {}


class Dawdler(DQN):
    def targets(self, batch):
        return 1.0 - batch.action.view(-1)


@pytest.mark.parametrize(
    ("more", "warned"),
    [
        ("agent=test_symptoms:Dawdler", True),
        ("agent=test_symptoms:Dawdler eval.time_limit=1", False),
        ("agent.gamma=0.5", False),
    ],
)
def test_a_policy_that_is_stuck_without_exploration_is_pointed_out(relive, more, warned):
    output = relive.train(f"env=test_symptoms:Door env.time_limit=20 {SMALL} steps=1100 {more}")
    words = "1,100: the policy scores 0 without exploration, but the last 20 training episodes"
    assert (words in output) == ("getting stuck" in output) == warned
    assert ("agent.gamma=0.9" in output) == warned


def test_a_run_that_ends_in_its_warm_up_says_that_it_has_not_learned(relive):
    output = relive.train(f"env=CartPole {IDLE} steps=20 out=a")
    assert "Learning starts after warmup=50" in output and "resume=a steps=100" in output
    assert "learned nothing" in relive.train("resume=a steps=50")
    assert omits(relive.train("resume=a steps=51"), "learned nothing")


def test_an_agent_without_a_preset_is_told_which_agents_have_one(relive):
    output = relive.train(f"env=Pendulum agent=sac {SMALL} steps=5")
    assert "Pendulum has tuned settings for agent=ddpg, but not for sac." in output
    for env in ("Pendulum", "test_symptoms:Greedy"):
        assert omits(relive.train(f"env={env} {SMALL} steps=5 out={env[:4]}"), "tuned settings")


def test_a_key_of_ddpg_that_sac_lacks_names_the_way_out(relive):
    assert "add agent=ddpg" in relive.train("env=test_symptoms:Greedy agent.sigma=0.3", code=2)


def test_a_low_value_that_its_schedule_will_raise_is_pointed_out(relive):
    output = relive.train(f"env=test_symptoms:Greedy {SMALL} steps=5 agent=ddpg agent.sigma=0")
    assert "agent.sigma will rise from 0 to 0.1" in output
    assert output.count("will rise from") == 1
