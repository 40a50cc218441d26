"""SAC against values worked by hand, and on a problem with a known answer."""

import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from making import ENGINES, RAW, bandit_batch, make, random_batch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from relive.agents import SAC
from relive.agents.exploration import gaussian

ONE = Box(-1, 1, (1,))


def test_log_probabilities_are_those_of_a_squashed_gaussian():
    agent, rng = make(SAC), torch.Generator().manual_seed(0)
    obs, noise = torch.randn(2, 50, 3, generator=rng)
    action, log_prob = agent.sample(obs, noise)
    mean, log_std = gaussian(agent.actor.online(obs))
    reference = TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform())
    torch.testing.assert_close(log_prob, reference.log_prob(action).sum(1), atol=1e-2, rtol=0)
    assert agent.sample(obs, 1000 * noise)[1].isfinite().all()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("maximizes", "worth"), [("min", 1), ("mean", 1.5)])
def test_one_update_by_hand(engine, maximizes, worth, monkeypatch):
    """Without noise a standard Gaussian's action is 0, at a log-probability of -log(2π)/2."""
    monkeypatch.setattr(SAC, "improve_extras", lambda _, n: (np.zeros((2, n, 1), "f"), True))
    changes = {"temperature": 0.5, "lr": 1e-9, "weight_decay": 0, "actor_maximizes": maximizes}
    agent = make(SAC, engine, action=ONE, hidden=[], **changes, **RAW)
    agent.actor.data[:2] = 0
    for critic, online, target in zip(agent.critics, (2.0, 1.0), (3.0, 5.0), strict=True):
        critic.data[:2] = 0
        critic.data[:2, -1] = torch.tensor([online, target])
    batch = random_batch(agent, 0)._replace(weight=np.ones(16))
    entropy = math.log(2 * math.pi) / 2
    target = batch.reward + batch.discount * (3 + 0.5 * entropy)
    errors, metrics = agent.update(batch)
    np.testing.assert_allclose(errors, np.maximum(abs(target - 2), abs(target - 1)), atol=1e-5)
    assert metrics["loss/actor"] == pytest.approx(-0.5 * entropy - worth, abs=1e-5)
    assert metrics["train/entropy"] == pytest.approx(entropy)
    # The entropy is above its target of -1, so the temperature is pushed down.
    assert agent.temperature_learner.data[2, 0] == pytest.approx(0.1 * (entropy + 1))


@pytest.mark.parametrize("learned", [False, True])
def test_it_finds_the_soft_optimum_of_a_bandit(learned):
    """With reward -k(a - 0.3)², the best policy is Gaussian, with σ² = temperature / 2k."""
    changes = {"temperature": 0.1, "learn_temperature": learned, "lr": 0.01, "lr_final": 1e-4}
    agent = make(SAC, action=ONE, hidden=[32, 32], lr_steps=3000, actor_delay=1, **changes, **RAW)
    for step in range(3000):
        action = np.concatenate(
            [agent.rng.uniform(-1, 1, (32, 1)), agent.act(np.zeros((32, 3), "f"))]
        )
        agent.advance(step)
        agent.update(bandit_batch(action, -2 * (action[:, 0] - 0.3) ** 2))
    actions = agent.act(np.zeros((4000, 3), np.float32))
    sigma = math.exp(-1) / math.sqrt(2 * math.pi * math.e) if learned else math.sqrt(0.1 / 4)
    assert actions.mean() == pytest.approx(0.3, abs=0.03)
    assert actions.std() == pytest.approx(sigma, rel=0.12)
    assert agent.log_temperature.exp().item() == pytest.approx(4 * sigma**2, rel=0.25)
