"""DQN, DDPG and TD3, and what all agents share."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from helpers import compose
from making import AGENTS, ENGINES, RAW, TD3, bandit_batch, make, numbers, random_batch, train
from toy_envs import ACTIONS, OBSERVATIONS

import relive.agents
from relive.agents import DDPG, DQN, SAC, Rainbow
from relive.agents.exploration import Noise
from relive.memory import Memory

pytestmark = pytest.mark.trains


@pytest.mark.parametrize("decay", [0, 0.3])
def test_the_optimizer_is_torchs_adamw_with_clipping(decay):
    learner = make(DQN, "torch", weight_decay=decay, **RAW).q
    twin = make(DQN, "torch", **RAW).q.online
    adam = torch.optim.AdamW(twin.parameters(), 0.01, weight_decay=decay)
    x = torch.linspace(-1, 1, 12).view(4, 3)
    for _ in range(20):
        learner.minimize(learner.online(x).square().sum(), 0.01, 0.5)
        adam.zero_grad()
        twin(x).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(twin.parameters(), 0.5)
        adam.step()
    torch.testing.assert_close(learner.online(x), twin(x), atol=1e-5, rtol=0)


@pytest.mark.parametrize("share", [0, 0.9])
@pytest.mark.parametrize(("double", "clip"), [(False, False), (True, False), (True, True)])
def test_dqn_errors_follow_the_formula(double, clip, share):
    agent = make(DQN, "torch", double=double, clip_double=clip, advantage_learning=share, **RAW)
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
    value = np.minimum(online, target).max(1) if double and clip else value
    now = agent.q.target(torch.tensor(batch.obs)).numpy()
    reward = batch.reward - share * (now.max(1) - now[each, batch.action + 1])
    expected = abs(reward + batch.discount * value - q[each, batch.action + 1])
    np.testing.assert_allclose(agent.update(batch).td_errors, expected, atol=1e-5)


def test_td3_takes_the_lower_critic_and_delays_the_actor():
    agent = make(DDPG, "torch", **TD3, **RAW)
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
def test_td3_values_the_target_action_with_clipped_noise(engine):
    agent = make(DDPG, engine, action=Box(-1, 1, (1,)), **TD3, **RAW, hidden=[])
    agent.actor.data[:2] = 0
    for critic in agent.critics:
        critic.data[:2] = 0
        critic.data[1, -2] = 1  # The target's Q is the action itself.
    batch = random_batch(agent, 0, 4000)._replace(reward=np.ones(4000), discount=np.ones(4000))
    noise = agent.update(batch).td_errors - 1
    assert (noise.min(), noise.max()) == pytest.approx((-0.3, 0.3), abs=1e-6)
    assert (abs(noise) > 0.299).mean() == pytest.approx(0.134, abs=0.02)  # Beyond 1.5 σ.


@pytest.mark.parametrize("cls", [DDPG, SAC])
def test_the_actor_has_its_own_rate_on_the_same_schedule(cls):
    agent = make(
        cls, lr=1e-2, actor_lr=1e-4, lr_final=0, lr_steps=10, actor_delay=1, weight_decay=0
    )
    before = [learner.data[0].clone() for learner in (agent.actor, agent.critics[0])]
    train(agent, [5])
    after = [learner.data[0] for learner in (agent.actor, agent.critics[0])]
    steps = [float((new - old).abs().max()) for new, old in zip(after, before, strict=True)]
    assert steps == pytest.approx([5e-5, 5e-3], rel=0.01)  # Adam's first step is the rate itself.


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("loss", ["huber", "mse"])
@pytest.mark.parametrize("cls", AGENTS)
def test_weights_scale_the_gradient(cls, loss, engine):
    whole, halved = (make(cls, engine, loss=loss, max_grad_norm=None, **RAW) for _ in range(2))
    batch = random_batch(whole, 0)
    whole.update(batch)
    halved.update(batch._replace(weight=batch.weight / 2))
    trained = slice(-1 if cls is SAC else None)  # The temperature follows a weighted mean.
    np.testing.assert_allclose(
        numbers(halved)[2, trained], numbers(whole)[2, trained] / 2, atol=1e-5
    )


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
    agent = make(DQN, action=Discrete(1000), hidden=[], epsilon=0.3, epsilon_hold=hold)
    agent.q.data[0] = 0
    actions = np.array([agent.act(np.zeros((30, 3), np.float32)) for _ in range(4000)])
    bursts = ((actions[1:] != actions[:-1]) & (actions[1:] > 0)).sum()
    assert (actions > 0).mean() == pytest.approx(0.3, abs=0.02)
    assert (actions > 0).sum() / bursts == pytest.approx(hold, rel=0.05)


def test_epsilon_follows_its_schedule():
    agent = make(DQN, "fused", epsilon=1, epsilon_final=0.2, epsilon_steps=100, epsilon_hold=1)
    obs = np.zeros((6000, 3), np.float32)
    for step, epsilon in [(0, 1), (50, 0.6), (900, 0.2)]:
        agent.advance(step)
        assert (agent.act(obs) != agent.policy(obs)).mean() == pytest.approx(epsilon * 2 / 3, 0.1)


def test_an_agent_refuses_the_other_kind_of_action():
    with pytest.raises(ValueError, match="DQN needs Discrete actions"):
        DQN(Discrete(2), Box(-1, 1), make(DQN, "torch").options, 0)


@pytest.mark.parametrize("cls", [*AGENTS, relive.agents.TD3])
def test_the_default_options_are_those_of_the_agents_file(cls):
    config = compose({"env": "Taxi-v4", "agent": cls.__name__.lower()}).agent
    assert cls.Options(**{key: config[key] for key in cls.Options.model_fields}) == cls.Options()


@pytest.mark.parametrize(
    ("cls", "changes"), [(DQN, {}), (Rainbow, {}), (DDPG, {}), (DDPG, TD3), (SAC, {})]
)
def test_each_agent_learns_with_its_defaults_to_act_for_a_later_reward(cls, changes):
    """The first step must repeat a reading's sign, and only the second is paid for that."""
    space = Discrete(2) if issubclass(cls, DQN) else Box(0, 1, ())
    agent, rng = make(cls, "fused", Box(0, 900, (2,)), space, **changes), np.random.default_rng(0)
    memory = Memory(4000, agent.policy.observation_space, space, seed=0)
    for step in range(1500):
        first = np.float32([rng.choice([500, 502]), 0])
        action = agent.act_randomly(1)[0]
        second = np.float32([501 - abs(action - (first[0] > 501)), 1])
        memory.add(first, action, 0, second, False, False)
        memory.add(second, agent.act_randomly(1)[0], 30 * (second[0] - 501), second, True, False)
        agent.advance(step)
        agent.update(memory.sample(64))
    assert agent.policy(np.float32([[500, 0], [502, 0]])) == pytest.approx([0, 1], abs=0.3)


def test_an_agent_that_overrides_learn_is_refused_with_the_way_out():
    with pytest.raises(ValueError, match="Rename it to improve"):
        make(type("Old", (DQN,), {"learn": lambda self, batch: None}))


def test_errors_that_were_broadcast_to_a_matrix_are_refused():
    class Flat(DQN):
        def values(self, batch):
            return self.q.online(batch.obs)[torch.arange(16), batch.action]

    with pytest.raises(ValueError, match="must return 16 errors"):
        train(Flat(OBSERVATIONS["vector"], Discrete(3)), [1])


@pytest.mark.parametrize("engine", ENGINES)
def test_a_buffer_of_infinities_reaches_the_target_network(engine):
    agent = make(DQN, engine, network="own_networks:Causal", target_every=0, tau=0.1)
    train(agent, range(3))
    assert agent.q.target.body.mask.tolist() == [0, -np.inf] and agent.is_finite()


@pytest.mark.parametrize("cls", AGENTS)
def test_priorities_are_always_those_that_improve_returns(cls):
    class Rooted(cls):
        def improve(self, batch, *extras):
            errors, metrics = super().improve(batch, *extras)
            return errors.sqrt() + 7, metrics

    asked, unwatched = (train(make(Rooted), [1]) for _ in range(2))
    batch = random_batch(asked, 5)
    for agent in (asked, unwatched):
        agent.update_statistics(batch.obs, batch.reward)
    measured = asked.td_errors(batch)
    np.testing.assert_allclose(measured, asked.update(batch).td_errors, 1e-5)
    unwatched.update(batch)
    np.testing.assert_array_equal(numbers(asked), numbers(unwatched))


@pytest.mark.parametrize("cls", AGENTS)
def test_a_subclass_chooses_the_actions_of_the_warm_up(cls):
    class Still(cls):
        def act_randomly(self, count):
            return np.ones(count)

    assert make(Still, "torch").act_in_warmup(np.zeros((2, 3))).tolist() == [1, 1]


@pytest.mark.parametrize("cls", AGENTS)
def test_the_priorities_method_serves_updates_and_measurements(cls):
    agent = make(type("Own", (cls,), {"priorities": lambda _, batch, errors: 7 + batch.discount}))
    batch = random_batch(agent, 0)
    for found in (agent.update(batch).td_errors, agent.td_errors(batch)):
        np.testing.assert_allclose(found, 7 + batch.discount, 1e-6)
    assert agent.engine == "fused"


@pytest.mark.parametrize("cls", [DDPG, relive.agents.TD3, SAC])
def test_an_actor_follows_its_own_loss(cls):
    class Cloning(cls):
        def actor_loss(self, batch, action):
            return 100 * (action - 0.5).square().mean()

    agent = train(make(Cloning, action=Box(-1, 1, (1,))), range(300))
    assert agent.policy(random_batch(agent, 0).obs) == pytest.approx(0.5, abs=0.1)


def test_advantage_learning_lowers_a_target_by_a_share_of_its_actions_gap():
    agent = make(DQN, action=Discrete(2), hidden=[], advantage_learning=0.5, **RAW)
    agent.q.data[:2] = 0
    agent.q.data[1, -2:] = torch.tensor([4.0, 1])
    assert agent.td_errors(bandit_batch(np.arange(2), np.full(2, 10))).tolist() == [10, 8.5]
