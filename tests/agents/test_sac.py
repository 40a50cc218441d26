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
    # The entropy is above its target of -0.5, so the temperature is pushed down.
    assert agent.temperature_learner.data[2, 0] == pytest.approx(0.1 * (entropy + 0.5))


@pytest.mark.parametrize("learned", [False, True])
def test_it_finds_the_soft_optimum_of_a_bandit(learned):
    """With reward -k(a - 0.3)², the best policy is Gaussian, with σ² = temperature / 2k."""
    changes = {"temperature": 0.1, "learn_temperature": learned, "lr": 0.01, "lr_final": 1e-4}
    changes |= {"target_entropy": -1, "weight_decay": 0, "ou_theta": 1}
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


def test_targets_take_the_critics_mean_until_an_episode_has_terminated():
    agent = make(SAC, action=ONE, hidden=[], temperature=1e-9, lr=1e-9, tau=1e-9, **RAW)
    for critic, target in zip(agent.critics, (3.0, 5.0), strict=True):
        critic.data[:2] = 0
        critic.data[1, -1] = target
    endless = random_batch(agent, 0)._replace(reward=np.zeros(16), discount=np.ones(16))
    assert agent.update(endless).td_errors == pytest.approx(4, abs=1e-4)
    agent.update(endless._replace(discount=np.zeros(16)))
    (resumed := make(SAC, action=ONE, hidden=[], **RAW)).restore(agent.state())
    assert resumed.update(endless).td_errors == pytest.approx(3, abs=1e-4)


def test_the_noise_is_standard_and_drifts_on_several_time_scales():
    noise = make(SAC).explorer
    values = np.array([noise.draw((500, 2)) for _ in range(40)]).reshape(40, -1)
    assert values.std() == pytest.approx(1, abs=0.05)
    for lag in (1, 10):
        expected = (0.8**lag + 0.97**lag) / 3
        assert (values[lag:] * values[:-lag]).mean() == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(("actions", "correlation"), [(4, 0.59), (5, 0)])
def test_its_noise_drifts_only_where_actions_are_few(actions, correlation):
    agent = make(SAC, "torch", action=Box(-1, 1, (actions,)))
    noise = np.array([agent.explorer.draw((50, actions)).ravel() for _ in range(100)])
    assert (noise[1:] * noise[:-1]).mean() == pytest.approx(correlation, abs=0.05)
