"""Units do not matter."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from hypothesis import given
from hypothesis import strategies as st
from making import AGENTS, assert_alike, bandit_batch, make, random_batch

from relive.agents import DQN, Policy, Rainbow
from relive.agents.networks.statistics import RunningStats
from relive.agents.reward_statistics import RewardStats

pytestmark = pytest.mark.trains


def normalized(column):
    rows, readings = np.float32(column)[:, None], RunningStats(1)
    for part in np.array_split(rows, len(rows) // 10):
        readings.add(part)
    return readings.normalize(rows)[:, 0]


@given(st.integers(-20, 20), st.sampled_from([0, -30, 5000]))
def test_a_gaussian_reading_becomes_standard_in_any_units(power, zero):
    values = np.random.default_rng(0).normal(size=3000)
    np.testing.assert_allclose(normalized((values + zero) * 10.0**power), values, 0.03, 0.05)


@pytest.mark.parametrize("value", [0, 0.1, -3e30])
def test_a_reading_that_never_changes_is_zero(value):
    assert not normalized(np.full(1000, value)).any()


@pytest.mark.parametrize("every", [100, 10_000])
def test_a_rare_reading_is_not_blown_up(every):
    assert 2 < normalized(7.0 * (np.arange(1, 50_001) % every == 0)).max() < 3.5


@pytest.mark.parametrize("every", [8, 200, 1000])
@pytest.mark.parametrize("glitch", [-99, -9999, 1e9])
def test_glitches_leave_the_spread_alone_even_as_the_first_value(glitch, every):
    values = np.random.default_rng(0).normal(size=6000)
    usual = np.arange(6000) % every != 0
    found = normalized(np.where(usual, values, glitch))
    np.testing.assert_allclose(found[usual], values[usual].clip(-3, 3), 0.15, 0.1)


def test_what_a_good_policy_holds_still_keeps_the_scale_that_it_had():
    values = np.random.default_rng(0).normal(size=30_000)
    values[2000:] *= 1e-4
    assert normalized(values)[:2000].std() == pytest.approx(1, abs=0.1)
    rewards = RewardStats(robust=True, centred=True)
    for value in values:
        rewards.add([1 - abs(value)], np.inf)
    assert rewards.offset == 0 and not rewards.has_outliers


def test_a_reading_that_wakes_up_is_followed():
    values = np.random.default_rng(0).normal(size=4000) * np.repeat([1e-6, 1], 2000)
    assert normalized(values)[2000:].std() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("share", [0.02, 0.1])
@pytest.mark.parametrize("noise", [1e-2, 1e-5])
def test_a_rare_signal_stays_readable_beside_its_sensors_noise(share, noise):
    rng = np.random.default_rng(0)
    forces = rng.uniform(1, 5, 3000) * (rng.random(3000) < share)
    found = normalized(forces + rng.normal(0, noise, 3000))
    slope, _ = np.polyfit(forces[forces > 0], found[forces > 0], 1)
    assert slope == pytest.approx(0.6, abs=0.1) and found.max() < 7


def test_a_wild_reading_is_clipped_and_nan_stays():
    (readings := RunningStats(1)).add(np.float32([[0], [1]]))
    found = readings.normalize(np.float32([[1e9], [-1e9], [np.nan]]))
    np.testing.assert_equal(found[:, 0], [10, -10, np.nan])


@pytest.mark.parametrize(
    ("rewards", "clip", "scale"),
    [([0] * 9, np.inf, 1), ([0] * 999 + [-500], np.inf, 500), ([1, -3], np.inf, 2.5), ([9], 2, 2)],
)
def test_the_rewards_scale_is_that_of_a_typical_one(rewards, clip, scale):
    (found := RewardStats(robust=True, centred=True)).add(rewards, clip)
    assert found.scale == scale


@pytest.mark.parametrize("cls", AGENTS)
def test_learning_is_the_same_in_other_units_and_values_are_raw(cls):
    """Huber's bend and the gradient's limit have a hidden unit."""
    plain, other = (make(cls, loss="huber", max_grad_norm=0.1) for _ in range(2))
    for seed in range(5):
        batch = random_batch(plain, seed)
        obs, next_obs = (x * np.float32([1e-3, 1, 1e4]) + 2e-3 for x in (batch.obs, batch.next_obs))
        scaled = batch._replace(obs=obs, next_obs=next_obs, reward=batch.reward * 1e4)
        updates = []
        for agent, given_batch in ((plain, batch), (other, scaled)):
            agent.update_statistics(given_batch.obs, given_batch.reward, None)
            updates.append(agent.update(given_batch))
        np.testing.assert_allclose(updates[1].td_errors, updates[0].td_errors, atol=1e-4)
    assert_alike(other, plain, 1e-3)
    assert updates[1].metrics["train/q"] == pytest.approx(1e4 * updates[0].metrics["train/q"], 0.01)
    np.testing.assert_allclose(other.value(obs), 1e4 * plain.value(batch.obs), atol=5)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_dim_image_is_brightened_and_bytes_stay_bytes(dtype):
    agent = make(DQN, obs=Box(0, 255, (9, 9, 2), dtype))
    images = np.random.default_rng(0).integers(4, size=(20, 9, 9, 2)).astype(dtype)
    agent.update_statistics(images, [], None)
    encoded = agent.policy.encode(images)
    assert encoded.dtype == dtype and encoded.shape == (20, 2, 9, 9)
    assert np.corrcoef(encoded.ravel(), images.transpose(0, 3, 1, 2).ravel())[0, 1] > 0.99
    assert 0.3 < encoded.std() / agent.policy.encode.images[0].peak < 1.2
    np.testing.assert_equal(Policy.from_state(agent.policy.state()).encode(images), encoded)


@pytest.mark.parametrize("shape", [(2, 9, 9), (9, 9, 2)])
def test_only_what_moves_is_left_when_the_background_is_subtracted(shape):
    changes = {"obs": Box(0, 255, shape, np.uint8), "subtract_background": True}
    agent, resumed = make(DQN, **changes), make(DQN, **changes)
    scene = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    scene[0, 0, 0] = 100
    images = np.stack([scene] * 3)
    images[:, 0, 0, 0] = 0, 100, 202
    agent.update_statistics(images, [], None)
    resumed.restore(agent.state())
    expected = np.zeros((3, 2, 9, 9), np.uint8)
    expected[:, 0, 0, 0] = 101, 1, 101
    for policy in (agent.policy, resumed.policy, Policy.from_state(agent.policy.state())):
        np.testing.assert_array_equal(policy.encode(images), expected, strict=True)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"obs": Box(0, 255, (2, 9, 9), np.uint8), "normalize_obs": False}, "needs normalize_obs"),
        ({"obs": Box(0, 1, (2, 9, 9))}, "images of bytes"),
        ({}, "no image"),
    ],
)
def test_a_background_that_cannot_be_subtracted_is_refused(changes, words):
    with pytest.raises(ValueError, match=words):
        make(DQN, subtract_background=True, **changes)


def test_a_goal_that_never_moves_is_in_the_units_of_what_is_achieved():
    agent = make(DQN, obs=Dict(achieved_goal=Box(0, 9, (1,)), desired_goal=Box(0, 9, (1,))))
    places = np.float32([[1], [2], [3]])
    agent.update_statistics({"achieved_goal": places, "desired_goal": 0 * places + 9}, [], None)
    achieved, desired = agent.policy.encode({"achieved_goal": places, "desired_goal": places}).T
    assert achieved.tolist() == desired.tolist() and len(set(desired)) == 3


@pytest.mark.parametrize(("income", "crash"), [(0, 1e4), (0, 1e9), (1000, 0), (-1e4, 1e9)])
def test_the_rewards_scale_ignores_crashes_and_an_income(income, crash):
    rng, found = np.random.default_rng(0), RewardStats(robust=True, centred=True)
    for reward in income + rng.normal(size=3000) - crash * (np.arange(3000) % 50 == 0):
        found.add([reward], np.inf)
    assert found.scale == pytest.approx(1.25, abs=0.25)
    assert found.offset == pytest.approx(income, abs=0.5) and found.has_rare_penalty == bool(crash)


def test_rewards_that_begin_small_have_no_outliers_once_large_ones_are_usual():
    found = RewardStats(robust=True, centred=True)
    found.add(-np.linspace(0.001, 0.002, 40), np.inf)
    found.add([-5.0], np.inf)
    assert found.has_rare_penalty
    found.add(-np.linspace(0, 5, 100), np.inf)
    assert not found.has_outliers
    found.add([1e3], np.inf)
    assert found.has_outliers and not found.has_rare_penalty


def test_an_offset_changes_no_value_even_where_episodes_end():
    """The first state pays 20 or 21 and leads to the second, which ends with the same."""
    agent = make(
        DQN, obs=Discrete(2), action=Discrete(2), gamma=0.5, lr_steps=1500, target_every=20
    )
    state, action = np.divmod(np.arange(64) % 4, 2)
    batch = bandit_batch(action, 20.0 + action)
    batch = batch._replace(obs=state, next_obs=state | 1, discount=0.5 * (1 - state))
    for step in range(1500):
        agent.advance(step)
        agent.update(batch)
    assert agent.reward_statistics.offset
    assert agent.value(np.arange(2)) == pytest.approx([31.5, 21], abs=0.1)


@pytest.mark.parametrize("cls", [DQN, Rainbow])
def test_a_rare_fine_counts_in_full_and_hides_no_small_difference(cls):
    """Action 1 earns 3 more at the risk of a fine in the first state, and 0.2 in the second."""
    agent, rng = (
        make(cls, obs=Discrete(2), action=Discrete(2), lr_steps=2000, advantage_learning=0),
        np.random.default_rng(0),
    )
    for step in range(2000):
        state, action = rng.integers(2, size=(2, 256))
        risky = 3 - 2000 * (rng.random(256) < 0.005)
        batch = bandit_batch(action, 1 + action * np.where(state, 0.2, risky))
        agent.advance(step)
        agent.update(batch._replace(obs=state, next_obs=state))
    q = agent.policy.forward(agent.policy.encode(np.arange(2))) * agent.reward_statistics.scale
    np.testing.assert_allclose(q[1], [1, 1.2], atol=0.08)
    assert q[0] == pytest.approx([1, -6], abs=2.5)


def test_a_policy_file_holds_no_observations():
    agent = make(DQN)
    agent.update_statistics(np.full((5, 3), 7, np.float32), [1])
    assert agent.state()["statistics"][0]["readings"][0]["sample"].size == 15
    assert agent.policy.state()["statistics"]["readings"][0]["sample"].size == 0


def test_a_loop_that_shows_only_batches_gets_no_offset_from_their_n_step_returns():
    agent = make(DQN, "torch")
    for seed in range(8):
        batch = random_batch(agent, seed)
        agent.update(batch._replace(reward=batch.reward + 2970, mean_steps=3))
    assert agent.reward_statistics.offset == 0
    assert agent.inputs(batch._replace(reward=batch.reward + 2970)).reward == pytest.approx(1, 0.01)


def test_an_unknown_engine_is_refused():
    with pytest.raises(ValueError, match="auto, fused or torch"):
        make(DQN, "pytorch")
