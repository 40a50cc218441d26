"""A recurrent agent learns from the same summaries that it acted on, on either engine."""

import copy

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, MultiBinary
from making import AGENTS, assert_alike, make, numbers, random_batch, samples
from toy_envs import ACTIONS, OBSERVATIONS

from relive.agents import DDPG, DQN, SAC, Policy
from relive.agents.engine import to_tensors
from relive.common.nested import LEGAL, map_parts
from relive.memory import Memory, Sampler

SHORT = {"recurrent": True, "sequence_length": 4, "burn_in": 3, "state_size": 8, "hidden": [8]}
MIXED = Dict({"picture": OBSERVATIONS["gray"], "x": Box(0, 1, (2,)), LEGAL: MultiBinary(3)})


class Starts(Sampler):
    def sample(self, count):
        return np.arange(count), None


def play(agent, act, sampler=None, steps=12):
    """Two environments, whose episodes last three and five steps."""
    space = agent.policy.observation_space
    memory = Memory(99, space, agent.policy.action_space, 0, sampler=sampler)
    space.seed(0)
    obs = samples(space, 2)
    for step in range(1, steps + 1):
        actions, after, fresh = act(obs), samples(space, 2), samples(space, 2)
        ends = np.array([step % 3 == 0, step % 5 == 0])
        memory.extend(obs, actions, [step % 2, -1], after, ends & (step < 6), ends, [0, 1])
        obs = map_parts(lambda a, b, ends=ends: np.where(ends, b.T, a.T).T, after, fresh)
        for stream in np.flatnonzero(ends):
            agent.end_episode(stream)
    return memory


def trained(agent, updates=3):
    memory = play(agent, agent.act_in_warmup)
    for _ in range(updates):
        agent.update(memory.sample_sequences(4, 4, 3, n_step=2))
    return agent


@pytest.mark.parametrize(
    ("parent", "space"), [(DQN, MIXED), (SAC, OBSERVATIONS["gray"]), (DDPG, Box(0, 1, (3,)))]
)
def test_learning_sees_what_acting_saw(parent, space):
    seen = []

    class Whimsical(parent):
        def act(self, obs):
            seen.extend(self.policy.encode(obs)[-1])
            self.policy(obs)
            return self.act_randomly(2) if len(seen) % 3 else super().act(obs)

    agent = trained(make(Whimsical, "torch", space, **SHORT))
    agent.end_episode(0), agent.end_episode(1)
    sequences = play(agent, agent.act, Starts(), 15).sample_sequences(30, 4, 5, n_step=2)
    with torch.no_grad():
        batch = agent.learners["history"].summarize(to_tensors(agent.inputs(sequences), "cpu"))
    seen, steps = np.array(seen), sequences.ids.ravel() % 99
    assert seen[2:].any()
    np.testing.assert_allclose(batch.obs[-1], seen[steps], atol=1e-5)
    last = np.take_along_axis(sequences.ids, sequences.last - 5, 1).ravel() % 99
    goes_on = (last // 2 + 1) % np.where(last % 2, 5, 3) > 0
    np.testing.assert_allclose(batch.next_obs[-1][goes_on], seen[last[goes_on] + 2], atol=1e-5)


@pytest.mark.parametrize("cls", AGENTS)
def test_the_engines_agree(cls):
    space = MIXED if cls is DQN else OBSERVATIONS["vector"]
    fused, plain = (trained(make(cls, x, space, **SHORT)) for x in ("fused", "torch"))
    assert fused.engine == "fused"
    assert not any(x.tape.through_torch for x in fused.torch_engine._replays.values())
    assert_alike(fused, plain, 1e-3)


def test_the_history_learns_from_the_critics_and_not_from_the_actor():
    class Bold(DDPG):
        def actor_loss(self, batch, action):
            return -7 * super().actor_loss(batch, action)

    class Careless(DDPG):
        def loss(self, errors, weight):
            return 0 * super().loss(errors, weight)

    usual, bold, careless = (
        trained(make(cls, "torch", **SHORT), 1).learners["history"].data
        for cls in (DDPG, Bold, Careless)
    )
    assert torch.equal(usual, bold)
    assert not torch.equal(usual, careless)


def test_errors_without_an_update_are_those_of_the_update():
    agent = trained(make(DQN, "torch", **SHORT))
    sequences = play(agent, agent.act).sample_sequences(4, 4, 3)
    agent.update_statistics(sequences.obs[0], [1.0])  # Or the update would count its batch.
    before, errors = numbers(agent), agent.td_errors(sequences)
    np.testing.assert_array_equal(numbers(agent), before)
    np.testing.assert_allclose(errors, agent.update(sequences).td_errors, atol=1e-5)


def test_a_policy_keeps_a_state_for_each_row_apart_from_trainings():
    agent = trained(make(DDPG, "torch", action=ACTIONS["lopsided"], **SHORT))
    obs, twin = samples(agent.policy.observation_space, 2), copy.deepcopy(agent)
    for policy in agent.policy, Policy.from_state(agent.policy.state()):
        first, second = policy(obs), policy(obs)
        policy.reset([1])
        third = policy(obs)
        assert not np.allclose(first, second)
        np.testing.assert_array_equal(third[1], first[1])
        assert not np.allclose(third[0], first[0])
        with pytest.raises(ValueError, match="states of 2 environments, but got 1"):
            policy(obs[:1])
        policy.reset()
        np.testing.assert_allclose(policy(obs[:1]), first[:1], atol=1e-6)
    np.testing.assert_array_equal(agent.act(obs), twin.act(obs))


def test_the_wrong_kind_of_batch_is_refused():
    agent, plain = make(DQN, "torch", **SHORT), make(DQN, "torch")
    memory = play(agent, agent.act)
    for learner, batch in (
        (agent, random_batch(agent, 0)),
        (plain, memory.sample_sequences(2, 2, 1)),
    ):
        with pytest.raises(ValueError, match="sample_sequences"):
            learner.update(batch)
    with pytest.raises(ValueError, match="burn_in"):
        agent.update(memory.sample_sequences(4, 4))
