"""The algorithms, and that both engines compute them alike."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from toy_envs import ACTIONS, OBSERVATIONS

from relive.agents import DDPG, DQN, build_agent
from relive.agents.exploration import EpsilonGreedy, Noise
from relive.memory import Batch
from relive.training.config.compose import load_config

TD3 = {"twin": True, "smoothing": 0.2, "smoothing_clip": 0.3, "actor_delay": 2}
ENGINES = ["torch", "fused"]


def make(cls, engine, obs=OBSERVATIONS["vector"], **changes):
    config = load_config(f"agent/{cls.__name__.lower()}") | {"hidden": [16, 16]} | changes
    options = {
        name: 100 if config[name] == "${schedule_steps}" else config[name]
        for name in cls.Options.model_fields
    }
    action = ACTIONS["discrete" if cls is DQN else "lopsided"]
    return build_agent(cls, obs, action, cls.Options(**options), 0, engine)[0]


def random_batch(agent, seed, count=16):
    rng, spaces = np.random.default_rng(seed), agent.policy
    for space in (spaces.observation_space, spaces.action_space):
        space.seed(seed)
    obs, action, next_obs = (
        np.array([space.sample() for _ in range(count)])
        for space in (spaces.observation_space, spaces.action_space, spaces.observation_space)
    )
    reward, discount = 2 * rng.normal(size=count), rng.choice([0, 0.9], count)
    return Batch(obs, action, reward, next_obs, discount, rng.random(count), np.arange(count))


def numbers(agent):
    return np.concatenate([learner.data.numpy() for learner in agent.learners.values()], axis=1)


COMMON = [
    {}, {"loss": "huber"}, {"loss": "mse"}, {"max_grad_norm": 0.05}, {"max_grad_norm": None},
    {"tau": 0.1, "target_every": 0}, {"tau": 1, "target_every": 3}, {"lr_final": 0, "lr_steps": 9},
    {"hidden": []}, {"hidden": [7, 130, 9]}, {"scale_obs": True}, {"obs": OBSERVATIONS["multi"]},
]  # fmt: skip
VARIANTS = [(cls, changes) for cls in (DQN, DDPG) for changes in COMMON]
VARIANTS += [(DQN, {"double": False}), (DDPG, {"noise": "ou"}), (DDPG, TD3)]
VARIANTS += [(DDPG, {key: value}) for key, value in TD3.items()]


@pytest.mark.parametrize(("cls", "changes"), VARIANTS)
def test_engines_agree_update_by_update(cls, changes):
    reference, fused = (make(cls, engine, **changes) for engine in ENGINES)
    assert (reference.engine, fused.engine) == ("torch", "fused")
    for step in range(1, 13):
        batch = random_batch(reference, step, count=16 if step % 3 else 5)
        for agent in (reference, fused):
            agent.advance(step)
        np.testing.assert_allclose(fused.act(batch.obs), reference.act(batch.obs), atol=1e-5)
        np.testing.assert_allclose(fused.td_errors(batch), reference.td_errors(batch), atol=1e-4)
        ours, theirs = fused.update(batch), reference.update(batch)
        np.testing.assert_allclose(ours.td_errors, theirs.td_errors, atol=1e-4)
        assert ours.metrics == pytest.approx(theirs.metrics, abs=1e-4)
        for row, expected in zip(numbers(fused), numbers(reference), strict=True):
            assert np.linalg.norm(row - expected) <= 1e-4 * np.linalg.norm(expected)


def test_the_optimizer_is_torchs_adam_with_clipping():
    learner = make(DQN, "torch").q
    twin = make(DQN, "torch").q.online
    adam, x = torch.optim.Adam(twin.parameters(), 0.01), torch.linspace(-1, 1, 12).view(4, 3)
    for _ in range(20):
        learner.minimize(learner.online(x).square().sum(), 0.01, 0.5)
        adam.zero_grad()
        twin(x).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(twin.parameters(), 0.5)
        adam.step()
    torch.testing.assert_close(learner.online(x), twin(x), atol=1e-5, rtol=0)


@pytest.mark.parametrize("double", [False, True])
def test_dqn_errors_follow_the_formula(double):
    agent = make(DQN, "torch", double=double)
    agent.q.data[1] *= -1
    batch, each = random_batch(agent, 0), np.arange(16)
    q, online, target = (
        net(torch.tensor(obs)).detach().numpy()
        for net, obs in zip(
            (agent.q.online, agent.q.online, agent.q.target),
            (batch.obs, batch.next_obs, batch.next_obs),
            strict=True,
        )
    )
    value = target[each, (online if double else target).argmax(1)]
    expected = abs(batch.reward + batch.discount * value - q[each, batch.action + 1])
    np.testing.assert_allclose(agent.update(batch).td_errors, expected, atol=1e-5)


def test_td3_takes_the_lower_critic_and_delays_the_actor():
    agent = make(DDPG, "torch", **TD3)
    for critic, value in zip(agent.critics, (5.0, 3.0), strict=True):
        critic.data[:2] = 0
        critic.data[1, -1] = value
    batch = random_batch(agent, 0)
    expected = abs(batch.reward + 3 * batch.discount)
    np.testing.assert_allclose(agent.update(batch).td_errors, expected, atol=1e-5)
    assert agent.actor.steps == 0
    agent.update(batch)
    assert agent.actor.steps == 1


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("loss", ["huber", "mse"])
@pytest.mark.parametrize("cls", [DQN, DDPG])
def test_weights_scale_the_gradient(cls, loss, engine):
    whole, halved = (make(cls, engine, loss=loss, max_grad_norm=None) for _ in range(2))
    batch = random_batch(whole, 0)
    whole.update(batch)
    halved.update(batch._replace(weight=batch.weight / 2))
    np.testing.assert_allclose(numbers(halved)[2], numbers(whole)[2] / 2, atol=1e-6)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_target_keeps_its_own_period(engine):
    agent, moves = make(DQN, engine, target_every=7), []
    for step in range(1, 30):
        before = numbers(agent)[1]
        agent.advance(step)
        if step % 4 == 0:
            agent.update(random_batch(agent, step))
        moves += [step] * (numbers(agent)[1] != before).any().item()
    assert moves == [7, 14, 21, 28]


def test_actions_use_each_dimensions_own_range():
    agent, space = make(DDPG, "fused", sigma=0.1), ACTIONS["lopsided"]
    obs, radius = np.zeros((4000, 3), np.float32), (space.high - space.low) / 2
    noise = agent.act(obs) - agent.policy(obs)
    np.testing.assert_allclose(noise.mean(0), 0, atol=0.01)
    np.testing.assert_allclose(noise.std(0), 0.1 * radius, rtol=0.05)
    for actions in (agent.act_randomly(4000), agent.scale.to_env(np.float32([[-9] * 3, [9] * 3]))):
        np.testing.assert_allclose([actions.min(0), actions.max(0)], [space.low, space.high], 1e-3)


@pytest.mark.parametrize("theta", [0.15, 1])
def test_noise_has_unit_spread_and_the_stated_memory(theta):
    noise = Noise(theta, np.random.default_rng(0))
    values = np.array([noise.draw((200, 1)) for _ in range(300)])
    assert values.std() == pytest.approx(1, abs=0.03)
    assert (values[1:] * values[:-1]).mean() == pytest.approx(1 - theta, abs=0.04)


@pytest.mark.parametrize("hold", [1, 10])
def test_random_actions_are_held_and_keep_their_share(hold):
    explorer = EpsilonGreedy(range(1, 1000), hold, np.random.default_rng(0))
    actions = np.array([explorer.explore(np.zeros(50, int), 0.3) for _ in range(2000)])
    bursts = ((actions[1:] != actions[:-1]) & (actions[1:] > 0)).sum()
    assert (actions > 0).mean() == pytest.approx(0.3, abs=0.02)
    assert (actions > 0).sum() / bursts == pytest.approx(hold, rel=0.05)


def test_epsilon_follows_its_schedule():
    agent = make(DQN, "fused", epsilon=1, epsilon_final=0.2, epsilon_steps=100)
    obs = np.zeros((6000, 3), np.float32)
    for step, epsilon in [(0, 1), (50, 0.6), (900, 0.2)]:
        agent.advance(step)
        assert (agent.act(obs) != agent.policy(obs)).mean() == pytest.approx(epsilon * 2 / 3, 0.1)


def test_an_agent_refuses_the_other_kind_of_action():
    with pytest.raises(ValueError, match="DQN needs Discrete actions"):
        DQN(Discrete(2), Box(-1, 1), make(DQN, "torch").options, 0)
