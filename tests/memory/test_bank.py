"""Several memories behind one `sample`."""

import copy

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from helpers import add_counting, assert_same, counting_memory
from hypothesis import given
from hypothesis import strategies as st

from relive.memory import Memory, MemoryBank, Proportional, Uniform


def member(start, count=50, **parts):
    """Its rewards count from `start`, which tells whose a sampled transition is."""
    memory = counting_memory(50, **{"sampler": Uniform(replacement=True), **parts})
    add_counting(memory, start, start + count)
    return memory


def counts(batch, members):
    return np.bincount((batch.reward // 100).astype(int), minlength=members)


@given(
    st.lists(st.tuples(st.sampled_from([0, 0.01, 1, 2, 7]), st.booleans()), min_size=1, max_size=5),
    st.integers(1, 100),
)
def test_each_member_gets_its_share_to_within_one_and_an_empty_one_none(members, size):
    members = [(1, True), *members]
    bank = MemoryBank(
        {str(i): member(100 * i, 5 * full) for i, (_, full) in enumerate(members)},
        {str(i): share for i, (share, _) in enumerate(members)},
    )
    live = np.array([share * full for share, full in members])
    found = counts(bank.sample(size), len(members))
    assert found.sum() == size and (abs(found - size * live / live.sum()) < 1).all()


def test_a_member_that_holds_too_few_still_fills_its_share():
    bank = MemoryBank({"few": member(0, 3, sampler=Uniform()), "many": member(100)})
    assert np.bincount(bank.sample(18).reward.astype(int))[:3].tolist() == [3, 3, 3]


def test_a_share_too_small_for_one_batch_is_right_on_average():
    bank = MemoryBank({"a": member(0), "b": member(100)}, {"a": 0.98, "b": 0.02})
    assert sum(counts(bank.sample(10), 2)[1] for _ in range(5000)) == pytest.approx(1000, rel=0.1)


def test_shares_hold_in_the_loss_whatever_the_members_weights():
    own, demos, third = member(0, sampler=Proportional(beta=1)), member(100), member(200)
    own.update_priorities(own.dataset().ids, np.random.default_rng(0).lognormal(0, 2, 50))
    alone = copy.deepcopy(own)
    inner = MemoryBank({"own": own, "demos": demos}, {"own": 7, "demos": 1})
    batch = MemoryBank({"inner": inner, "third": third}, {"inner": 4, "third": 1}).sample(100)
    shares = np.bincount((batch.reward // 100).astype(int), batch.weight) / batch.weight.sum()
    np.testing.assert_allclose(shares, [0.7, 0.1, 0.2], rtol=1e-5)
    np.testing.assert_allclose(batch.weight[:70], alone.sample(70).weight, rtol=1e-5)


def test_priorities_reach_their_own_member_through_nested_banks():
    memories = [member(100 * i, sampler=Proportional()) for i in range(4)]
    inner = MemoryBank({"a": memories[0], "empty": member(0, 0), "b": memories[1]})
    bank = MemoryBank({"in": inner, "c": memories[2], "d": memories[3]}, {"in": 2, "c": 1, "d": 1})
    batch = bank.sample(200, gamma=0, n_step=2)
    assert counts(batch, 4).tolist() == [50] * 4 and 1.9 < batch.mean_steps <= 2
    bank.update_priorities(batch.ids, batch.reward + 0.5)
    for memory in memories:
        np.testing.assert_array_equal(memory.table.errors, memory.table.rewards + 0.5)
    data = bank.dataset()
    assert len(set(data.ids)) == len(bank) == 200 and set(batch.ids) <= set(data.ids)
    rewards = dict(zip(data.ids, data.reward, strict=True))
    linked = data.next_ids >= 0
    assert [rewards[i] for i in data.next_ids[linked]] == (data.reward[linked] + 1).tolist()
    assert bank.sample_states(8).shape == (8, 1)


def test_saving_the_members_saves_the_bank(tmp_path):
    bank = MemoryBank({"a": member(0), "b": member(100, sampler=Proportional())}, {"a": 1, "b": 2})
    bank.sample(7)
    for name in bank:
        bank[name].save(tmp_path / name)
    twin = MemoryBank({name: Memory.load(tmp_path / name) for name in bank}, bank.shares)
    for _ in range(9):
        assert_same(bank.sample(7), twin.sample(7))


def test_bad_input_is_refused_and_changes_nothing():
    a, b = member(0), member(100)
    for members, shares, words in [
        ({}, None, "one or more"),
        ({"a": a, "b": Memory(5, Box(0, 1, (2,)), Discrete(3))}, None, "observation_space"),
        ({"a": a, "b": b}, {"a": 1}, "must name"),
        ({"a": a, "b": b}, {"a": 1, "b": -1}, "share of b"),
        ({"a": a, "b": b}, {"a": 1, "b": np.nan}, "share of b"),
        ({"a": a}, {"a": 0}, "above 0"),
    ]:
        with pytest.raises(ValueError, match=words):
            MemoryBank(members, shares)
    with pytest.raises(ValueError, match="empty"):
        MemoryBank({"a": a, "none": member(0, 0)}, {"a": 0, "none": 1}).sample(1)
    bank = MemoryBank({"a": a, "b": b})
    first, last = bank.sample(2).ids
    for ids, errors in [([first, last], [5, np.inf]), ([first, 10**9 + 1], [5, 5]), ([-1], [5])]:
        with pytest.raises(ValueError):
            bank.update_priorities(ids, errors)
    assert not a.table.replays.any() and not b.table.replays.any()
