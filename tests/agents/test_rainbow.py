"""Rainbow against values worked by hand, and on a problem with a known answer."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete
from making import ENGINES, RAW, assert_alike, bandit_batch, make, random_batch, train

from relive.agents import DQN, Rainbow
from relive.agents.networks.noisy import NoisyLinear, perturbed

BARE = {"noisy": False, "dueling": False, "action": Discrete(2), **RAW}


@pytest.mark.parametrize("engine", ENGINES)
def test_one_update_by_hand(engine):
    agent = make(Rainbow, engine, **BARE, hidden=[], quantiles=2, loss="huber", double=True)
    agent.q.data[:2] = 0
    agent.q.data[:2, -4:] = torch.tensor([[0, 1, 2, 4], [9, 9, 0, 2]])
    batch = bandit_batch(np.array([0]), np.array([0.5]))._replace(discount=np.array([0.5]))
    errors, metrics = agent.update(batch)
    # The online network prefers action 1, so quantiles 0 and 1 are compared with 0.5 and 1.5.
    pairs = [0.25 * 0.125, 0.25 * 1.0, 0.25 * 0.125, 0.75 * 0.125]
    assert metrics["loss/q"] == pytest.approx(2 * np.mean(pairs))
    assert errors == pytest.approx([0.5])


def test_with_every_part_switched_off_it_is_dqn():
    shared = {"loss": "mse", "lr": 0.01, "dueling": False, "action": Discrete(2)}
    shared |= {"hidden": [64, 64], "clip_double": False, "advantage_learning": 0.9}
    ours, dqn = make(Rainbow, quantiles=1, noisy=False, **shared), make(DQN, **shared)
    for seed in range(5):
        errors = [agent.update(random_batch(dqn, seed)).td_errors for agent in (ours, dqn)]
        np.testing.assert_allclose(*errors, atol=1e-5)
    assert_alike(ours, dqn)


def test_it_learns_the_quantiles_of_a_bandit():
    agent = make(Rainbow, **BARE, quantiles=4, loss="huber", lr=0.05, lr_final=0, lr_steps=1500)
    rng = np.random.default_rng(0)
    for step in range(1500):
        action = rng.integers(2, size=64)
        agent.advance(step)
        agent.update(bandit_batch(action, np.where(action, rng.uniform(0, 80, 64), 30)))
    found = agent.q.online.quantiles(torch.zeros(1, 3)).detach().view(2, 4)
    np.testing.assert_allclose(found, [[30] * 4, [10, 30, 50, 70]], atol=1.5)
    assert agent.policy(np.zeros((1, 3), np.float32)) == [1]


def test_a_noisy_layer_adds_the_product_of_two_noises():
    layer = NoisyLinear(torch.nn.Linear(4, 1))
    x = torch.tensor([[1.0, 2, 0, 0]])
    with perturbed(layer, torch.tensor([4.0, -9, 1, 1, 16])):
        noisy = layer(x)
    assert (noisy - layer(x)).item() == pytest.approx(0.25 * 4 * (1 * 2 - 2 * 3 + 1))


def test_noise_explores_and_is_learned_but_the_policy_has_none():
    agent = make(Rainbow, epsilon=0, epsilon_final=0)
    obs = np.zeros((1, 3), np.float32)
    assert len({agent.act(obs).item() for _ in range(60)}) > 1
    assert len({agent.policy(obs).item() for _ in range(60)}) == 1
    before = agent.q.online.layers[0].weight_sigma.clone()
    agent.update(random_batch(agent, 0))
    assert (agent.q.online.layers[0].weight_sigma != before).any()


@pytest.mark.parametrize("name", ["spectral", "parametrized"])
def test_a_layer_that_computes_its_weights_is_trained_and_noisy(name):
    agent = make(Rainbow, "auto", network=f"own_networks:{name}", epsilon=0, epsilon_final=0)
    before = [x.clone() for x in agent.q.online.parameters()]
    train(agent, range(3))
    assert len(before) > 3 and not any(map(torch.equal, before, agent.q.online.parameters()))
    obs = np.ones((1, 3), np.float32)
    assert len({agent.act(obs).item() for _ in range(60)}) > 1
    assert agent.policy.frozen()(obs) == agent.policy(obs)


def test_such_a_layer_that_was_saved_without_noise_keeps_its_weights():
    changes = {"network": "own_networks:parametrized"}
    old, new = train(make(Rainbow, noisy=False, **changes), [1]), make(Rainbow, seed=1, **changes)
    state = {key: x for key, x in old.state().items() if key != "attributes"}
    for readings in state["statistics"][0]["readings"]:  # As release 0.2.0 stored them.
        readings["table"] = readings["table"][:5]
    new.restore(state)
    obs = np.ones((1, 3), np.float32)
    np.testing.assert_allclose(new.policy.forward(obs), old.policy.forward(obs), 1e-6)
