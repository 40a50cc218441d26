"""How often steps are replayed in sequences. `test_memory_model.py` checks what those hold."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given, settings
from hypothesis import strategies as st
from naive import NESTED, pays

from relive import memory as m


class Each(m.Sampler):
    def sample(self, count):
        return np.arange(self.table.size), None


def filled(ends, capacity=100, streams=1, reward=lambda step: 0, **parts):
    """Step n has the action n, and ends its episode if `ends[n]`."""
    memory = m.Memory(capacity, Box(0, 1, (1,)), Discrete(10_000), seed=0, **parts)
    for step, end in enumerate(ends):
        memory.add([0], step, reward(step), [0], end, False, step % streams)
    return memory


@settings(max_examples=40)
@given(
    ends=st.lists(st.sampled_from([False, False, False, True]), min_size=1, max_size=40),
    capacity=st.integers(1, 40),
    streams=st.integers(1, 3),
    retention=st.sampled_from([m.Fifo, m.Reservoir, m.Surprise]),
    length=st.integers(1, 12),
)
def test_every_step_lies_in_equally_many_sequences(ends, capacity, streams, retention, length):
    memory = filled(ends, capacity, streams, sampler=Each(), retention=retention())
    ids, counts = np.unique(memory.sample_sequences(1, length, 2).ids, return_counts=True)
    assert ids.tolist() == memory.dataset().ids.tolist()
    assert set(counts) == {length}


def test_priorities_choose_the_starts_and_weights_undo_that():
    sampler = m.Proportional(alpha=1, beta=1)
    memory = filled([step in (0, 3, 4, 19) for step in range(20)], sampler=sampler)
    errors = np.where(np.arange(20) == 7, 21, 1)
    memory.update_priorities(memory.dataset().ids, errors)
    found = memory.sample_sequences(4000, 5)
    assert np.bincount(found.action[:, 0]) == pytest.approx(100 * errors, abs=1)
    counted = np.bincount(found.action.ravel(), found.weight.ravel())
    assert counted == pytest.approx(500, rel=0.01)


def test_each_step_has_its_own_weight_for_the_bias_of_retention():
    retention = m.RewardRetention(positive=0.9, correct_bias=True)
    memory = filled([False] * 900, reward=lambda step: step % 5 == 0, retention=retention)
    steps, found = memory.sample(100), memory.sample_sequences(8, 6, 2)
    weights = dict(zip(steps.ids, steps.weight, strict=True))
    assert len(set(weights.values())) == 2
    assert found.weight.ravel().tolist() == [weights[i] for i in found.ids.ravel()]


def test_a_bank_shares_out_whole_sequences_and_takes_their_errors():
    members = {name: filled([False] * 50, reward=lambda _, x=x: x) for x, name in enumerate("ab")}
    bank = m.MemoryBank(members, {"a": 1, "b": 3})
    found = bank.sample_sequences(8, 4, burn_in=2)
    assert found.obs.shape == (8, 6, 1)
    assert found.returns.tolist() == [[0] * 4] * 2 + [[1] * 4] * 6
    assert (found.weight == 1).all()
    bank.update_priorities(found.ids.ravel(), 5 + found.returns.ravel())
    assert [memory.table.errors.max() for memory in members.values()] == [5, 6]
    assert [memory.table.replays.sum() for memory in members.values()] == [8, 24]


def test_what_cannot_be_sampled_is_refused():
    for arguments, words in [((4, 0), "length"), ((4, 2, -1), "burn_in"), ((0, 2), "number")]:
        with pytest.raises(ValueError, match=words):
            filled([False]).sample_sequences(*arguments)
    with pytest.raises(ValueError, match="empty"):
        filled([]).sample_sequences(1, 1)
    with pytest.raises(ValueError, match="Hindsight replays single steps"):
        m.Hindsight(m.Memory(9, NESTED, Discrete(2)), pays).sample_sequences(1, 1)
