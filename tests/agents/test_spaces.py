"""Structured observations, action masks, and actions with several dimensions."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from helpers import SMALL
from making import RAW, bandit_batch, make, random_batch, samples
from toy_envs import OBSERVATIONS

from relive.agents import DQN, Policy, Rainbow
from relive.agents.networks.choices import Choices
from relive.agents.networks.encoder import Encoder
from relive.agents.networks.spec import NetworkSpec

pytestmark = pytest.mark.trains

SPACES = [
    Discrete(4, start=-2), MultiDiscrete([2, 3], start=[5, -1]), MultiDiscrete([[9, 2], [7, 4]]),
    MultiBinary(3), MultiBinary((4, 10)),
]  # fmt: skip


@pytest.mark.parametrize("space", SPACES)
def test_actions_come_back_from_their_indices(space):
    space.seed(0)
    choices, actions = Choices(space), samples(space, 50)
    np.testing.assert_array_equal(choices.to_env(choices.to_index(actions)), actions, strict=True)


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("cls", [DQN, Rainbow])
def test_only_legal_actions_are_taken_and_all_of_them(cls, space):
    choices, rng = Choices(space), np.random.default_rng(0)
    starts = np.cumsum(choices.sizes) - choices.sizes
    seen = Dict(
        observation=OBSERVATIONS["vector"], legal_actions=MultiBinary(int(sum(choices.sizes)))
    )
    agent = make(cls, obs=seen, action=space, epsilon=0.5, epsilon_hold=3)
    loaded, taken = Policy.from_state(agent.policy.state()), set()
    for _ in range(40):
        mask = rng.random((8, sum(choices.sizes))) < 0.4
        mask[np.arange(8)[:, None], starts + rng.integers(choices.sizes, size=(8, len(starts)))] = 1
        obs = {"observation": np.zeros((8, 3), np.float32), "legal_actions": np.int8(mask)}
        for act in (agent.policy, loaded, agent.act, agent.act_in_warmup):
            actions = act(obs)
            columns = actions.reshape(8, -1) - choices.low + starts
            assert np.take_along_axis(mask, columns, 1).all()
        assert all(map(space.contains, actions))
        taken |= set(columns.ravel())
    assert len(taken) == sum(choices.sizes)


@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize(
    ("cls", "changes"), [(DQN, {}), (Rainbow, {"quantiles": 1, "noisy": False})]
)
def test_targets_take_the_best_legal_action_or_any_if_none_is(cls, changes, double):
    space = Dict(observation=Box(0, 1, (1,)), legal_actions=MultiBinary(3))
    agent = make(cls, obs=space, hidden=[], double=double, dueling=False, **changes, **RAW)
    agent.q.data[:2] = torch.tensor([0, 0, 0, -4, -2, 0])
    later = {"observation": np.zeros((4, 1)), "legal_actions": np.tri(4, 3, -1, dtype=np.int8)}
    now = later | {"legal_actions": np.ones((4, 3), np.int8)}
    batch = bandit_batch(np.ones(4, int), np.zeros(4))
    batch = batch._replace(obs=now, next_obs=later, discount=np.ones(4))
    assert agent.td_errors(batch).tolist() == [0, 4, 2, 0]


@pytest.mark.parametrize("space", [MultiDiscrete([3, 4]), MultiDiscrete([5, 3] * 10)])
@pytest.mark.parametrize("cls", [DQN, Rainbow])
def test_many_knobs_are_learned(cls, space):
    agent, right = make(cls, action=space, lr=0.01), space.nvec // 2
    for _ in range(400):
        action = agent.act_randomly(32)
        agent.update(bandit_batch(action, (action == right).mean(axis=1)))
    assert agent.policy(np.zeros((1, 3), np.float32)).tolist() == [right.tolist()]


def test_each_image_gets_convolutions_and_stays_bytes():
    space = Dict(far=OBSERVATIONS["rgb"], near=OBSERVATIONS["gray"], more=OBSERVATIONS["nested"])
    agent = make(DQN, obs=space)
    batch = random_batch(agent, 0, 2)
    vector, far, near = agent.inputs(batch).obs
    assert (vector.shape, far.shape, near.shape) == ((2, 7), (2, 3, 40, 38), (2, 1, 9, 10))
    assert far.dtype == near.dtype == np.uint8
    assert sum(isinstance(x, torch.nn.Conv2d) for x in agent.q.online.modules()) == 3 + 1
    loaded = Policy.from_state(agent.policy.state())
    np.testing.assert_equal(loaded(batch.obs), agent.policy(batch.obs))


@pytest.mark.parametrize(
    ("shape", "axes"), [((4, 9, 10, 3), (0, 1, 4, 2, 3)), ((4, 3, 9, 10), range(5))]
)
def test_a_stack_of_colour_frames_is_an_image(shape, axes):
    space = Box(0, 255, shape, np.uint8, seed=0)
    obs = samples(space, 2)
    expected = obs.transpose(axes).reshape(2, 12, 9, 10)
    np.testing.assert_array_equal(
        Encoder(space, False, spec=NetworkSpec(convolve_stacks=True))(obs), expected, strict=True
    )
    assert Encoder(space, False)(obs).shape == (2, 1080)


@pytest.mark.parametrize(
    ("shape", "channels", "read_as"),
    [
        ((10, 10, 10), "auto", "last"), ((8, 8, 12), "auto", "last"), ((12, 8, 8), "auto", "first"),
        ((9, 11, 3), "auto", "last"), ((3, 9, 11), "auto", "first"),
        ((10, 10, 10), "first", "first"),
        ((8, 9, 12), "last", "last"), ((10, 10, 10), "shorter", "first"),
    ],
)  # fmt: skip
def test_an_images_channels_are_found_or_named(shape, channels, read_as):
    obs = samples(space := Box(0, 255, shape, np.uint8, seed=0), 2)
    policy = Policy.from_state(make(DQN, "torch", space, channels=channels).policy.state())
    expected = obs.transpose(0, 3, 1, 2) if read_as == "last" else obs
    np.testing.assert_array_equal(policy.encode(obs), expected)


def test_a_run_says_how_it_reads_an_image(relive):
    output = relive.train(
        f"env=toy_envs:Spaces +env.kwargs.obs=rgb +env.kwargs.action=discrete {SMALL} steps=1"
    )
    assert "obs: 40×38 pixels, 3 channels last" in output
