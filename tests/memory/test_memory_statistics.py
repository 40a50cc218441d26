"""Frequencies, weights and long-run shares, against their formulas."""

import numpy as np
import pytest
from helpers import add_counting, counting_memory
from scipy.stats import chisquare

from relive.memory import LAP, Proportional, Rank, Reservoir, RewardRetention, Surprise, Uniform
from relive.memory.trees import SumTree


def assert_frequencies(drawn, shares):
    counts = np.bincount(np.ravel(drawn).astype(int), minlength=len(shares))
    assert chisquare(counts, counts.sum() * shares / shares.sum()).pvalue > 1e-3
    assert counts.all()


def ranks(errors):
    return np.argsort(np.argsort(-errors)) + 1.0


PRIORITIES = {
    "uniform": (lambda: Uniform(replacement=True), np.ones_like, 0),
    "proportional": (lambda: Proportional(0.7, 0.5, epsilon=0.1), lambda e: (e + 0.1) ** 0.7, 0.5),
    "rank": (lambda: Rank(0.8, 0.6), lambda e: ranks(e) ** -0.8, 0.6),
    "lap": (lambda: LAP(0.9), lambda e: np.maximum(e, 1) ** 0.9, 0),
}


@pytest.mark.parametrize("name", PRIORITIES)
@pytest.mark.parametrize(("capacity", "size"), [(3, 3), (5, 5), (17, 17), (1000, 1000), (999, 33)])
def test_frequencies_and_weights(name, capacity, size):
    make, priority, beta = PRIORITIES[name]
    memory = counting_memory(capacity, size, sampler=make())
    errors = np.random.default_rng(0).permutation(np.linspace(0.01, 5, size))
    memory.update_priorities(memory.dataset().ids, -errors)
    shares = priority(errors) / priority(errors).sum()
    batches = [memory.sample(97) for _ in range(size + 100)]
    assert_frequencies([batch.reward for batch in batches], shares)
    weights = (size * shares[batches[0].reward.astype(int)]) ** -float(beta)
    np.testing.assert_allclose(batches[0].weight, weights / weights.max(), rtol=1e-5)


@pytest.mark.parametrize("size", [5, 6, 40])
def test_without_replacement_every_place_in_the_batch_is_uniform(size):
    memory = counting_memory(50, size)
    drawn = np.array([memory.sample(5).reward for _ in range(3000)])
    assert all(len(set(batch)) == 5 for batch in drawn)
    for place in drawn.T:
        assert_frequencies(place, np.ones(size))


def test_prioritized_draws_are_stratified():
    memory = counting_memory(64, 64, sampler=Proportional())
    assert sorted(memory.sample(64).reward) == list(range(64))


@pytest.mark.parametrize(("step", "beta"), [(0, 0.4), (50, 0.7), (100, 1), (10**6, 1)])
def test_beta_is_annealed(step, beta):
    memory = counting_memory(2, 2, sampler=Proportional(1, 0.4, beta_steps=100))
    memory.update_priorities(memory.dataset().ids, [1, 4])
    memory.anneal(step)
    assert memory.sample(50).weight.min() == pytest.approx(0.25**beta, rel=1e-5)


def test_rank_puts_newcomers_first_until_the_next_sort():
    memory = counting_memory(10, 10, sampler=Rank(alpha=1, resort=1))
    for _ in range(2):
        memory.update_priorities(memory.dataset().ids, np.arange(10, 0, -1))
    for step in (10, 11):
        memory.add([step], 0, step, [step + 1], False, False, error=0)
    order = np.array([11, 10, *range(2, 10)])
    drawn = np.argsort(order)[memory.sample(5000).reward.astype(int) - 2]
    assert_frequencies(drawn, 1 / np.arange(1, 11))
    memory.update_priorities(memory.dataset().ids[:8], np.arange(8, 0, -1))
    assert np.bincount(memory.sample(5000).reward.astype(int)).argmax() == 2


def test_sum_tree_survives_wild_updates():
    rng, memory = np.random.default_rng(0), counting_memory(1000, 37, sampler=Proportional(alpha=1))
    ids = memory.dataset().ids
    for _ in range(1000):
        memory.update_priorities(rng.choice(ids, 100), 10 ** rng.uniform(-8, 6, 100))
    memory.update_priorities(ids, np.full(37, 1e-8))
    batch, tree = memory.sample(37), memory.sampler.tree
    assert sorted(batch.ids) == sorted(ids) and (batch.weight == 1).all()
    assert tree.find(np.array([0, tree.total, 2 * tree.total])).tolist() == [0, 36, 36]


def test_sum_tree_never_finds_an_empty_leaf():
    tree = SumTree(5000)
    tree.set(np.array([17, 300, 4000]), 0.1)
    assert set(tree.find(np.linspace(0, tree.total, 31))) == {17, 300, 4000}


def test_a_huge_error_stops_affecting_newcomers_once_it_is_gone():
    memory = counting_memory(4, 4, sampler=Proportional())
    memory.update_priorities(memory.dataset().ids, [1e6, 2, 1, 1])
    add_counting(memory, 4, 5)
    assert memory.table.errors.tolist() == [2, 2, 1, 1]


def test_reservoir_is_a_uniform_sample_of_history():
    memory, held = counting_memory(10, retention=Reservoir()), []
    for _ in range(1000):
        memory.clear()
        add_counting(memory, 0, 40)
        held.append(memory.dataset().reward)
    assert_frequencies(held, np.ones(40))


def test_reward_rule_shares_are_arrival_rate_over_one_minus_p():
    memory, rng = counting_memory(2000, retention=RewardRetention()), np.random.default_rng(0)
    rates, counts, zeros = np.array([0.2, 0.7, 0.1]), np.zeros(3), np.zeros(2000)
    for lap in range(40):
        rewards = rng.choice([-1, 0, 1], 2000, p=rates)
        memory.extend(zeros[:, None], zeros, rewards, zeros[:, None], zeros, zeros)
        counts += np.bincount(memory.dataset().reward.astype(int) + 1) * (lap >= 10)
    expected = rates / (1 - np.array([0.4, 0, 0.7]))
    np.testing.assert_allclose(counts / counts.sum(), expected / expected.sum(), atol=0.01)


def test_surprise_keeps_large_errors_and_spares_newcomers():
    memory = counting_memory(4, 4, retention=Surprise())
    memory.update_priorities(memory.dataset().ids, [9, 1, 8, 2])
    memory.add([4], 0, 4, [5], False, False, error=0)
    add_counting(memory, 5, 6)
    assert memory.dataset().reward.tolist() == [0, 2, 4, 5]


@pytest.mark.parametrize("length", [2, 29])  # Common windows are guessed, and rare ones listed.
def test_windows_and_states_are_uniform(length):
    memory = counting_memory(30, 30, sampler=Proportional())
    memory.update_priorities(memory.dataset().ids[:1], [1e6])
    assert_frequencies(memory.sample_windows(3000, length).reward[:, 0], np.ones(31 - length))
    assert_frequencies(memory.sample_states(3000), np.ones(30))
