"""Tuple and Dict actions, from the environment to the exported policy."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from helpers import IDLE, assert_resumes, compose

from relive.common.nested import list_parts
from relive.memory import Memory
from relive.training import UsageError, evaluate, load_policy, train
from relive.training.envs.action_format import ActionFormat

FAR = 1.7e9
"""An offset in the observations, which an export must not round to float32."""
SPACES = {
    "discrete": Dict([("z", Discrete(3, start=-1)), ("a", Tuple([MultiBinary(1), Discrete(2)]))]),
    "continuous": Tuple(
        [Box(0, 0.1, (2, 2)), Box(-3, 3, (), np.int8), Box(1, 2, (1,), np.float64)]
    ),
    "mixed": Dict(
        gear=Discrete(3, start=1),
        more=Tuple([Box(0, 5, (2,)), MultiDiscrete([2, 4], start=[5, 0]), MultiBinary(1)]),
    ),
}


class Strict(gym.Env):
    """Fails on an action outside its space. With `masked`, only z=1 and a=([0], 1) are legal."""

    observation_space = Box(FAR, FAR + 1, (2,), np.float64)

    def __init__(self, kind, masked=False):
        self.action_space = SPACES[kind]
        self.info = {"action_mask": {"a": ([1, 0], [0, 1]), "z": [0, 0, 1]}} if masked else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return FAR + self.np_random.random(2), self.info

    def step(self, action):
        assert action in self.action_space
        assert not self.info or (action["z"], *action["a"]) == (1, [0], 1)
        total = sum(np.sum(part) for _, part in list_parts(action))
        return FAR + self.np_random.random(2), total, False, False, self.info


def strict(kind, masked=False):
    return f"env=test_action_format:Strict env.kwargs={{kind:{kind},masked:{masked}}} {IDLE}"


@pytest.mark.parametrize("kind", SPACES)
def test_the_agents_actions_lie_in_the_space_and_reach_every_value(kind):
    actions = ActionFormat(SPACES[kind])
    actions.space.seed(0)
    drawn = np.array([actions.space.sample() for _ in range(300)])
    assert all(actions.one(action) in SPACES[kind] for action in drawn)
    for (_, space), (_, values) in zip(
        list_parts(SPACES[kind]), list_parts(actions.batch(drawn)), strict=True
    ):
        if values.dtype.kind != "f":
            space.seed(0)
            assert {*values.flat} == {*np.ravel([space.sample() for _ in range(300)])}
    agent = compose({"env": "test_action_format:Strict"}, [f"+env.kwargs.kind={kind}"]).choices
    assert agent["agent"] == ("dqn" if kind == "discrete" else "sac")


def test_a_discrete_part_is_its_highest_score():
    scores = np.float32([0, -1, 0.5, 1, 4, 0.2, 0.9, 1, 0, 0, 0, 0.5, -0.5])
    action = ActionFormat(SPACES["mixed"]).one(scores)
    np.testing.assert_equal(action, {"gear": 3, "more": ([1, 4], [6, 0], [0])})


def test_mixed_actions_resume_evaluate_and_export(relive):
    assert_resumes(relive, strict("mixed"), 55, 60)
    policy, obs = load_policy("whole"), FAR + np.random.default_rng(0).random((9, 2))
    assert policy(obs[0]) in SPACES["mixed"] and policy.batch([])["more"][0].shape == (0, 2)
    assert evaluate("whole", episodes=1, quiet=True)["failures"] == 0
    output = relive.train(f"{strict('mixed')} steps=1 load_buffer=whole load_agent=whole")
    assert "Kept 60" in output and "action['gear'] is the highest score in 0-2" in output
    assert "cannot hold Tuple or Dict" in relive.evaluate("run=whole export=data.npz", code=2)

    relive.evaluate("run=whole export=policy.onnx")
    session = onnxruntime.InferenceSession("policy.onnx")
    names = [output.name for output in session.get_outputs()]
    assert names == ["action/gear", "action/more/0", "action/more/1", "action/more/2"]
    found = session.run(None, {"observation": obs})
    for theirs, (_, ours) in zip(found, list_parts(policy.batch(obs)), strict=True):
        np.testing.assert_allclose(theirs, ours, atol=1e-4, strict=True)


def test_a_mask_is_nested_as_the_actions_are(relive):
    relive.train(f"{strict('discrete', masked=True)} steps=55 out=run")
    assert (Memory.load("run").dataset().action == [1, 0, 1]).all()
    action = load_policy("run")([0, 0], {"a": ([0, 1], [1, 0]), "z": [1, 0, 0]})
    np.testing.assert_equal(action, {"z": -1, "a": ([1], 0)})
    assert "both discrete and continuous" in relive.train(strict("mixed", masked=True), code=2)


def test_a_vector_environment_is_told_of_num_envs(relive):
    for env in (vector := gym.make_vec("CartPole-v1", 2), lambda: vector, type(vector)):
        with pytest.raises(UsageError, match="num_envs"):
            train(env)
