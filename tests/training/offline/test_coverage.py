"""The penalty on logged steps that end in rare states."""

import numpy as np
import pytest
from gymnasium.spaces import Box

from relive.agents import TD3
from relive.agents.constraints import constrained
from relive.memory import Batch, Memory

STATES, ACTIONS = Box(-99, 99, (2,)), Box(-1, 1, (1,))


def measured_agent(states, reward, fade_steps=None):
    options = TD3.Options(hidden=[8], normalize_obs=False, normalize_reward=False)
    agent = constrained(TD3, 1.5, fade_steps)(STATES, ACTIONS, options)
    memory, zeros = Memory(len(states), STATES, ACTIONS, 0, check_links=False), 0 * states[:, 0]
    memory.extend(states, zeros[:, None], reward + zeros, states, zeros == 0, zeros != 0)
    agent.measure_coverage(memory.dataset())
    return agent


def penalties(agent, states):
    states, ones = np.float32(states), np.ones(len(states), np.float32)
    batch = Batch(states, 0 * ones[:, None], 0 * ones, states, ones, ones, np.arange(len(ones)))
    return -agent.inputs(batch).reward


@pytest.mark.parametrize("size", [1e-3, 1, 1e4])
def test_the_rarest_tenth_of_the_states_costs_up_to_a_usual_reward(size):
    states = np.random.default_rng(0).standard_normal((4000, 2), np.float32)
    agent = measured_agent(states, size * np.sign(states[:, 0]))
    assert (penalties(agent, states) > 0).mean() == pytest.approx(0.1, abs=0.01)
    assert penalties(agent, [[0, 0], [9, 9], [90, 90]]) / size == pytest.approx([0, 1, 1], abs=0.1)


def test_logs_of_a_single_state_cost_nothing():
    states = np.ones((50, 2), np.float32)
    assert penalties(measured_agent(states, np.arange(50)), states) == pytest.approx(0)


def test_it_fades_with_the_constraint():
    states = np.random.default_rng(0).standard_normal((500, 2), np.float32)
    agent, found = measured_agent(states, np.sign(states[:, 0]), fade_steps=100), []
    for step in (0, 50, 100):
        agent.advance(step)
        found += [*penalties(agent, [[9, 9]])]
    assert found == pytest.approx([1, 0.5, 0], abs=0.1)
