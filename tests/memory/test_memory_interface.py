"""Returns, dtypes, sharing, bad input, and users' own parts."""

import copy

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from helpers import add_counting, assert_same, counting_memory
from toy_envs import OBSERVATIONS

from relive import memory as m

ARRAYS = [name for name in OBSERVATIONS if name not in ("nested", "text", "deep_sequence")]
STORAGES = [m.FullStorage, m.SharedStorage]


def test_n_step_return_stops_at_a_time_limit_and_still_bootstraps():
    memory = counting_memory(9)
    memory.add([0], 0, 1, [1], False, False)
    memory.add([1], 0, 10, [2], False, True)
    memory.add([7], 0, 100, [8], True, False)
    batch = memory.sample(3, gamma=0.5, n_step=3)
    order = np.argsort(batch.ids)
    assert batch.reward[order].tolist() == [6, 10, 100]
    assert batch.discount[order].tolist() == [0.25, 0.5, 0]
    assert batch.next_obs[order, 0].tolist() == [2, 2, 8]
    assert batch.mean_steps == 4 / 3
    assert sorted(memory.sample(3, 0.5, n_step=3, reward_clip=2).reward) == [2, 2, 2]


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("name", ARRAYS)
def test_every_space_keeps_its_values_and_dtype(name, storage, tmp_path):
    space = OBSERVATIONS[name]
    space.seed(0)
    values = [space.sample() for _ in range(7)]
    memory = m.Memory(4, space, space, storage=storage())
    for i in range(6):
        memory.add(values[i], values[i], 0, values[i + 1], False, False)
    memory.save(tmp_path)
    loaded = m.Memory.load(tmp_path)
    assert loaded.observation_space == space
    expected = np.array(values, np.float32 if space.dtype == np.float64 else space.dtype)
    data = loaded.dataset()
    np.testing.assert_array_equal(data.obs, expected[2:6], strict=True)
    np.testing.assert_array_equal(data.action, expected[2:6], strict=True)
    np.testing.assert_array_equal(data.next_obs, expected[3:], strict=True)


@pytest.mark.parametrize("retention", [m.Fifo, m.RewardRetention, m.Surprise])
def test_a_frame_stack_costs_about_one_frame(retention):
    space, rng = Box(0, 255, (4, 32, 32), np.uint8), np.random.default_rng(0)
    memory = m.Memory(500, space, Discrete(2), storage=m.SharedStorage(4), retention=retention())
    for episode in range(30):
        frames = rng.integers(256, size=(101, 32, 32), dtype=np.uint8)[[0] * 3 + [*range(101)]]
        for i in range(100):
            memory.add(frames[i : i + 4], 0, episode == i, frames[i + 1 : i + 5], i == 99, False)
    assert memory.nbytes < 500 * 32 * 32 * 1.2


GOOD = {"obs": [1.0], "action": 1, "reward": 1.0, "next_obs": [2.0]}
GOOD |= {"terminated": False, "truncated": False, "stream": 0, "error": 1.0}
BAD = [
    ("obs", [1.0, 2.0]), ("obs", 1.0), ("obs", np.float32([np.nan])), ("obs", ["a"]),
    ("obs", None), ("next_obs", np.array([1e300])), ("next_obs", [-np.inf]), ("action", 3),
    ("action", -1), ("action", 0.5), ("action", [1]), ("reward", np.nan), ("reward", 1e39),
    ("reward", "1"), ("reward", [1.0, 2.0]), ("terminated", 2), ("truncated", None),
    ("truncated", {}), ("stream", -1), ("stream", 0.5), ("error", np.inf),
]  # fmt: skip


@pytest.mark.parametrize(("name", "value"), BAD)
def test_bad_steps_are_named_and_change_nothing(name, value):
    memory, twin = (counting_memory(3, 4, retention=m.RewardRetention()) for _ in range(2))
    with pytest.raises(ValueError, match=name):
        memory.add(**GOOD | {name: value})
    with pytest.raises(ValueError, match=name):
        columns = {key: [good, good] for key, good in GOOD.items()}
        memory.extend(**columns | {name: [GOOD[name], value]})
    for each in (memory, twin):
        add_counting(each, 4, 6)
    assert_same(memory.dataset(), twin.dataset())


def test_a_tensor_is_taken_or_refused_by_name():
    memory, one = counting_memory(3), torch.ones(1)
    step = {name: torch.tensor(GOOD[name]) for name in list(GOOD)[:6]}
    memory.update_priorities(torch.tensor([memory.add(**step)]), 3 * one)
    assert memory.dataset().next_obs == [[2]] and memory.table.errors == [3]
    for bad in (torch.ones(1, requires_grad=True), one.bfloat16(), one.to("meta")):
        for name, value in (("obs", bad), ("reward", bad[0]), ("terminated", bad[0])):
            with pytest.raises(ValueError, match=f"{name} cannot be read.*detach"):
                memory.add(**step | {name: value})
        with pytest.raises(ValueError, match="td_errors cannot be read"):
            memory.update_priorities([0], bad)
    assert len(memory) == 1


def test_a_row_of_a_table_is_taken_or_refused_by_name():
    pandas = pytest.importorskip("pandas")
    memory, table = counting_memory(3), pandas.DataFrame({"price": [5.0, 6.0]}, index=[7, 3])
    memory.add(table.iloc[0], 0, 0, table.iloc[1], False, True)
    memory.extend(table, [0, 0], table["price"], table, [1, 1], [0, 0])
    assert memory.dataset().obs[:, 0].tolist() == [5, 5, 6]
    row = table.assign(action=1, done=True).iloc[1]  # Of mixed types, so it holds objects.
    memory.add(row[["price"]], row["action"], row["price"], row[["price"]], row["done"], False)
    assert [x[-1].item() for x in memory.dataset()[:5]] == [6, 1, 6, 6, True]
    with pytest.raises(ValueError, match="obs must be numbers"):
        memory.add(pandas.Series(["5"]), 0, 0, table.iloc[1], False, True)


def test_bytes_are_not_wrapped_or_rounded():
    memory = m.Memory(3, Box(0, 255, (1,), np.uint8), Discrete(2))
    for value in (256, -1, 0.5):
        with pytest.raises(ValueError, match="uint8 cannot hold"):
            memory.add([value], 0, 0, [0], False, False)


@pytest.mark.parametrize(
    "errors", [[5, np.nan], np.float32([5, np.inf]), [5], [[5], [5]], [5, 1e300]]
)
def test_bad_errors_change_nothing(errors):
    memory = counting_memory(2, 2, sampler=m.Proportional())
    with pytest.raises(ValueError, match="td_errors"):
        memory.update_priorities(memory.dataset().ids, errors)
    assert memory.table.errors.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: counting_memory(0), "capacity"),
        (lambda: counting_memory(1.5), "capacity"),
        (lambda: counting_memory(10**13), "GB of RAM"),
        (lambda: counting_memory(3, sampler=m.Uniform), "instance of Sampler"),
        (lambda: counting_memory(3, sampler=counting_memory(3).sampler), "another memory"),
        (lambda: counting_memory(3, storage=m.SharedStorage(4)), "first axis"),
        (lambda: m.Memory(3, Discrete(2), Dict(a=Discrete(2))), "flatten_space"),
        (lambda: m.Proportional(alpha=-1), "alpha"),
        (lambda: m.Proportional(epsilon=0), "epsilon"),
        (lambda: m.Rank(beta=float("nan")), "beta"),
        (lambda: m.RewardRetention(positive=1), "positive"),
        (lambda: counting_memory(3).sample(1), "empty"),
        (lambda: counting_memory(3).sample_states(1), "empty"),
        (lambda: counting_memory(3, 1).sample(0), "number to sample"),
        (lambda: counting_memory(3, 1).sample(1, gamma=1.1), "gamma"),
        (lambda: counting_memory(3, 1).sample(1, n_step=0), "n_step"),
        (lambda: counting_memory(3, 1).update_priorities([-1], [1]), "not an id"),
        (lambda: counting_memory(3, 1).update_priorities([0.0], [1]), "integers"),
    ],
)
def test_bad_options_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("storage", STORAGES)
def test_no_array_is_shared_with_the_caller(storage):
    memory = counting_memory(4, storage=storage(), sampler=m.Proportional())
    obs = np.ones(1, np.float32)
    for _ in range(2):
        memory.add(obs, 1, 1, obs, False, False)
    before = copy.deepcopy(memory.dataset())
    obs[:] = 9
    for array in [*memory.sample(4)[:7], *memory.dataset(), *memory.sample_windows(1, 2)]:
        array[:] = 0
    memory.sample_states(2)[:] = 0
    assert_same(memory.dataset(), before)

    batch = memory.sample(4)
    kept = copy.deepcopy(batch)
    add_counting(memory, 1, 20)
    memory.sample(4)
    assert_same(batch, kept)


@pytest.mark.parametrize("storage", STORAGES)
def test_a_deep_copy_lives_its_own_life(storage):
    memory = counting_memory(5, 7, storage=storage(), sampler=m.Proportional())
    twin = copy.deepcopy(memory)
    for each in (twin, memory):
        add_counting(each, 7, 10)
    assert_same(memory.sample(9), twin.sample(9))


class Stray(m.Sampler, m.Retention):
    def sample(self, count):
        return np.full(count, self.table.size), None

    def victim(self):
        return -1


def test_a_part_cannot_reach_outside_the_memory():
    with pytest.raises(ValueError, match="holds no transition"):
        counting_memory(5, 2, sampler=Stray()).sample(1)
    with pytest.raises(ValueError, match="victim"):
        counting_memory(2, 3, retention=Stray())
