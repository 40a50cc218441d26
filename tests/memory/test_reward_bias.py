"""Reward retention's importance weights, on bandits whose true values are known."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import counting_memory

from relive.memory import Memory, Proportional, RewardRetention, Uniform
from relive.training import train
from relive.training.settings.upgrade import upgrade

CHANCES = {-1: 0.1, 0: 0.7, 1: 0.2}
VALUE = 0.1


def gambler(capacity=2000, correct_bias=True, sampler=None):
    retention = RewardRetention(0.9, 0.4, 0.0, correct_bias)
    return counting_memory(capacity, retention=retention, sampler=sampler or Uniform())


def play(memory, count, rng):
    """One endless episode, in which each step is the same gamble."""
    rewards, zeros = rng.choice([*CHANCES], count, p=[*CHANCES.values()]), np.zeros(count)
    memory.extend(zeros[:, None], zeros, rewards, zeros[:, None], zeros, zeros)


def estimates(memory, looks, every):
    rng, found = np.random.default_rng(0), []
    for _ in range(looks):
        play(memory, every, rng)
        batch = memory.sample(memory.capacity)
        found.append(np.average(batch.reward, weights=batch.weight))
    return np.array(found)


def test_without_the_weights_the_gamble_looks_six_times_as_good():
    held = np.array([0.1 / 0.6, 0.7, 0.2 / 0.1])
    found = estimates(gambler(correct_bias=False), 20, 2000)[10:].mean()
    assert found == pytest.approx(held @ [-1, 0, 1] / held.sum(), abs=0.02)


def test_the_value_is_right_before_the_memory_fills_while_the_bias_grows_and_after():
    found = estimates(gambler(10_000), 40, 2500)
    np.testing.assert_allclose(found, VALUE, atol=0.02)
    assert found.mean() == pytest.approx(VALUE, abs=0.005)


def test_weights_start_at_one_and_approach_one_minus_p_with_a_mean_of_one():
    memory, rng = gambler(), np.random.default_rng(0)
    play(memory, 2000, rng)
    np.testing.assert_allclose(memory.sample(2000).weight, 1, rtol=1e-6)
    play(memory, 40_000, rng)
    batch = memory.sample(2000)
    lost, even, won = (batch.weight[batch.reward == reward][0] for reward in CHANCES)
    assert batch.weight.mean() == pytest.approx(1)
    assert [lost / even, won / even] == pytest.approx([0.6, 0.1], rel=0.06)


def test_n_step_returns_are_right_too():
    memory, rng, errors = gambler(), np.random.default_rng(0), []
    for _ in range(30):
        play(memory, 1000, rng)
        batch = memory.sample(2000, gamma=0.9, n_step=5)
        true = VALUE / (1 - 0.9)
        errors.append(np.average(batch.reward + batch.discount * true - true, weights=batch.weight))
    assert np.mean(errors) == pytest.approx(0, abs=0.02)
    assert batch.mean_steps > 1.5


def test_they_multiply_the_weights_of_a_prioritized_sampler():
    memory = gambler(5000, sampler=Proportional(alpha=1, beta=1))
    play(memory, 30_000, np.random.default_rng(0))
    held = memory.dataset()
    memory.update_priorities(held.ids, 1 + 4 * (held.reward > 0))
    batch = memory.sample(20_000)
    assert np.average(batch.reward, weights=batch.weight) == pytest.approx(VALUE, abs=0.03)


@pytest.mark.parametrize("capacity", [1, 2, 7, 50])
@pytest.mark.parametrize("steps", [1, 60, 333])
def test_a_loaded_memory_goes_on_as_its_twin(tmp_path, capacity, steps):
    memory = gambler(capacity)
    play(memory, steps, np.random.default_rng(0))
    memory.save(tmp_path / "saved")
    batches = []
    for twin in (memory, Memory.load(tmp_path / "saved")):
        play(twin, 70, np.random.default_rng(1))
        batches.append(twin.sample(capacity, n_step=3))
    np.testing.assert_equal(*map(tuple, batches))
    assert batches[0].weight.mean() == pytest.approx(1)


@pytest.mark.parametrize(
    ("step", "last_step", "power"),
    [(0, None, 0), (40_000, None, 1 / 8), (4e4, 1e6, 1 / 8), (400, 1000, 1 / 8), (800, 1000, 1)],
)
def test_the_correction_fades_in_and_changes_nothing_that_is_kept(step, last_step, power):
    weights, kept = [], []
    for correct_bias in ("fade", True, False):
        memory = gambler(200, correct_bias)
        memory.anneal(step, last_step)
        play(memory, 3000, np.random.default_rng(0))
        batch = memory.sample(200)
        weights.append(batch.weight[batch.reward == 1][0] / batch.weight[batch.reward == 0][0])
        kept.append(memory.dataset().ids.tolist())
    assert weights[0] == pytest.approx(weights[1] ** power) and weights[1] < 0.2 < weights[2]
    assert kept[0] == kept[1] == kept[2]


def test_the_switch_takes_only_its_three_values():
    with pytest.raises(ValueError, match="correct_bias"):
        RewardRetention(correct_bias=0.5)


@pytest.mark.parametrize(
    ("target", "added"),
    [
        ("relive.memory.RewardRetention", {"correct_bias": False, "fade_steps": 100_000}),
        ("my.Own", {}),
    ],
)
def test_only_the_built_in_rule_gains_the_key_in_old_settings(target, added):
    saved = {"_target_": target, "positive": 0.7}
    assert upgrade({"memory": {"retention": saved}})["memory"]["retention"] == saved | added


class TwoArms(gym.Env):
    """Arm 0 pays 1 one time in five, and is worth 0.2. Arm 1 always pays 0.4."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        reward = 0.4 if action else float(self.np_random.random() < 0.2)
        return np.ones(1, np.float32), reward, True, False, {}


@pytest.mark.parametrize(("correct_bias", "arm"), [(False, 0), (True, 1), ("fade", 1)])
def test_dqn_takes_the_better_arm_only_with_the_weights(tmp_path, correct_bias, arm):
    settings = {
        "memory": "prioritized-forgetting",
        "memory.capacity": 1000,
        "memory.retention": {"positive": 0.9, "correct_bias": correct_bias},
        "agent.epsilon_final": 1,
        "steps": 5000,
        "schedule_steps": 5000,
        "train_every": 8,
        "out": tmp_path / "run",
    }
    assert train(TwoArms, settings, quiet=True).policy([1.0]) == arm
