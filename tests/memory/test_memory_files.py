"""Saving, loading and pouring: increments, damage, and files that lie."""

import collections
import errno
import json
import shutil
import tracemalloc

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from helpers import add_counting, assert_same, contents, counting_memory, flip_byte, forge

from relive import memory as m
from relive.common import chunks
from relive.common.state import save_state

STORAGES = [m.FullStorage, m.SharedStorage]


def size_on_disk(paths):
    return sum(path.stat().st_size for path in paths)


@pytest.mark.parametrize("storage", STORAGES)
def test_file_size_follows_the_contents(storage, tmp_path):
    counting_memory(10**6, 100, storage=storage(), sampler=m.Rank()).save(tmp_path)
    assert size_on_disk(tmp_path.iterdir()) < 20_000


@pytest.mark.parametrize("storage", STORAGES)
def test_a_later_save_shares_all_but_the_new_chunks(storage, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "_MAX_ROWS", 64)  # The same proportions as at a million.
    monkeypatch.setattr("os.fsync", lambda _: None)
    memory, rng, step = counting_memory(4000, storage=storage()), np.random.default_rng(0), 0
    while step < 20_000:
        add_counting(memory, step, step := step + int(rng.integers(5, 60)))
        memory.end_episode()
        step += 1
    save_state(tmp_path / "a", "memory", memory.state())
    add_counting(memory, step, step + 40)
    save_state(tmp_path / "b", "memory", memory.state(), previous=tmp_path / "a")
    files = list((tmp_path / "b").glob("*.bin"))
    new = [f for f in files if f.stat().st_nlink == 1 and not f.name.startswith("table.error")]
    assert 0 < size_on_disk(new) < 0.05 * size_on_disk(files)
    shutil.rmtree(tmp_path / "a")
    assert_same(m.Memory.load(tmp_path / "b").dataset(), memory.dataset())


def test_a_damaged_chunk_is_not_carried_on(tmp_path):
    memory = counting_memory(50, 50)
    memory.save(tmp_path / "a")
    flip_byte(next((tmp_path / "a").glob("storage*")))
    save_state(tmp_path / "b", "memory", memory.state(), previous=tmp_path / "a")
    memory.save(tmp_path / "a")
    for name in "ab":
        assert_same(m.Memory.load(tmp_path / name).dataset(), memory.dataset())


@pytest.mark.parametrize("storage", STORAGES)
def test_saving_loading_and_pouring_stream(storage, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "_MAX_BYTES", 2**20)
    space = Box(0, 1, (25_000,))
    memory = m.Memory(2000, space, Discrete(2), storage=storage())
    for i in range(2000):
        memory.add(np.full(25_000, i, "f"), 0, 0, np.full(25_000, i + 1, "f"), False, False)
    tracemalloc.start()
    memory.save(tmp_path)
    m.pour(tmp_path, m.Memory(5, space, Discrete(2)))
    assert tracemalloc.get_traced_memory()[1] < 0.1 * memory.nbytes
    m.Memory.load(tmp_path)
    assert tracemalloc.get_traced_memory()[1] < 1.1 * memory.nbytes
    tracemalloc.stop()


def test_a_failed_save_leaves_the_earlier_one(tmp_path, monkeypatch):
    memory = counting_memory(50, 20)
    memory.save(tmp_path)
    before = memory.dataset()
    add_counting(memory, 20, 90)
    budget = iter(range(4))

    def fsync(_):
        if next(budget, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        memory.save(tmp_path)
    assert_same(m.Memory.load(tmp_path).dataset(), before)


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json"])
def test_saving_never_replaces_other_files(name, tmp_path):
    (tmp_path / name).write_text("{}")
    before = contents(tmp_path)
    with pytest.raises(m.RefusedError, match=name):
        counting_memory(3, 3).save(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("harm", [flip_byte, lambda p: p.write_bytes(p.read_bytes()[:-1]), None])
def test_damage_to_any_file_is_named(harm, tmp_path):
    counting_memory(9, 12, storage=m.SharedStorage(), sampler=m.Rank()).save(tmp_path)
    for path, data in contents(tmp_path).items():
        harm(path) if harm else path.unlink()
        with pytest.raises((m.DamagedError, FileNotFoundError), match=f"{path.name}|not a saved"):
            m.Memory.load(tmp_path)
        path.write_bytes(data)


def set_key(dotted, value):
    def change(state):
        *parents, last = dotted.split("/")
        for parent in parents:
            state = state[int(parent) if parent.isdigit() else parent]
        state[last] = value

    return change


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("capacity", 3), ("capacity", 10**15), ("table/size", 8), ("table/arrivals", 9),
        ("table/id/$array/dtype", "object"), ("table/id/$array/shape", [10**12]),
        ("table/id/$array/files", ["../x-0000-0123456789abcdef.bin"]), ("table/reward", 1),
        ("retention/state/turn", 9), ("retention/state/table", 1), ("retention/state/victim", 1),
        ("sampler/state/alpha", -1), ("sampler/state/changes", -(10**9)), ("sampler/rng", {}),
        ("sampler/type", "os.system"), ("storage/type", "Fifo"),
        ("storage/state/pools/0/cursor", 10**9),
        ("storage/state/pools/0/blocks", []), ("observation_space/shape", [10**9, 10**9]),
        ("action_space/high", 1), ("open", [[0, "x"]]),
    ],
)  # fmt: skip
def test_a_manifest_that_lies_is_refused(key, value, tmp_path):
    counting_memory(9, 12, storage=m.SharedStorage(), sampler=m.Rank()).save(tmp_path)
    forge(tmp_path / "manifest.json", set_key(key, value))
    with pytest.raises((m.DamagedError, m.RefusedError)):
        m.Memory.load(tmp_path)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda memory: memory.table.records["id"].put(2, 4),
        lambda memory: memory.table.records["next_id"].put(2, 0),
        lambda memory: memory.table.rewards.put(2, np.nan),
        lambda memory: memory.table.errors.put(2, -1),
        lambda memory: memory.table.actions.put(2, 99),
        lambda memory: memory.storage.pointers.put(2, 10**6),
        lambda memory: memory.storage.pools[0][1].blocks[0].view("f").put(2, np.inf),
    ],
)
def test_arrays_that_lie_are_refused(spoil, tmp_path):
    memory = counting_memory(9, 5, storage=m.SharedStorage())
    spoil(memory)
    memory.save(tmp_path)
    with pytest.raises(m.DamagedError):
        m.Memory.load(tmp_path)
    target = counting_memory(9)
    with pytest.raises(m.DamagedError):
        m.pour(tmp_path, target)
    assert len(target) == 0


def test_links_out_of_the_folder_are_refused(tmp_path):
    counting_memory(9, 5).save(tmp_path / "saved")
    chunk = next((tmp_path / "saved").glob("*.bin"))
    chunk.symlink_to(chunk.rename(tmp_path / "outside"))
    with pytest.raises(m.DamagedError, match="link"):
        m.Memory.load(tmp_path / "saved")


def test_a_newer_format_is_refused(tmp_path):
    counting_memory(9, 5).save(tmp_path)
    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(m.RefusedError, match="upgrade Relive"):
        m.Memory.load(tmp_path)


@pytest.mark.parametrize("bit", range(8))
def test_a_flipped_bit_in_the_version_is_damage(bit, tmp_path):
    counting_memory(9, 5).save(tmp_path)
    data = bytearray((tmp_path / "manifest.json").read_bytes())
    data[data.index(b',\n "state"') - 1] ^= 1 << bit
    (tmp_path / "manifest.json").write_bytes(data)
    with pytest.raises(m.DamagedError):
        m.Memory.load(tmp_path)


class Sweep(m.Sampler):
    def reset(self):
        self._next, self.seen = np.int64(0), {3: np.zeros(2), "3": {np.int64(4): 5}}

    def sample(self, count):
        self._next += self.rng.integers(1, 4)
        return (self._next + np.arange(count)) % self.table.size, None


def test_a_users_part_is_passed_in_and_resumes_exactly(tmp_path):
    memory = counting_memory(50, 50, sampler=Sweep())
    memory.sample(3)
    memory.save(tmp_path)
    with pytest.raises(m.RefusedError, match=r"sampler=Sweep\(\)"):
        m.Memory.load(tmp_path)
    with pytest.raises(m.RefusedError, match="not a Uniform"):
        m.Memory.load(tmp_path, sampler=m.Uniform())
    loaded = m.Memory.load(tmp_path, sampler=Sweep())
    assert_same(loaded.sample(5), memory.sample(5))
    np.testing.assert_equal(loaded.sampler.seen, memory.sampler.seen)
    assert m.pour(tmp_path, counting_memory(9)) == 50
    memory.sampler.queue = collections.deque()
    with pytest.raises(ValueError, match=r"cannot save sampler\.state\.queue"):
        memory.save(tmp_path)


class Negated(m.FullStorage):
    def write(self, slot, previous, obs, next_obs):
        super().write(slot, previous, -obs, -next_obs)

    def decode(self, cells):
        return -super().decode(cells)

    def restore(self, state, size):
        self.pairs.values[:size] = state["pairs"]

    def read_saved(self, state, slots, field):
        return -super().read_saved(state, slots, field)


def test_a_users_storage_is_passed_in(tmp_path):
    memory = counting_memory(9, 12, storage=Negated())
    memory.save(tmp_path)
    with pytest.raises(m.RefusedError, match=r"storage=Negated\(\)"):
        m.Memory.load(tmp_path)
    loaded = m.Memory.load(tmp_path, storage=Negated())
    for each in (memory, loaded):
        add_counting(each, 12, 14)
    assert_same(loaded.sample(9, n_step=3), memory.sample(9, n_step=3))
    for own, given in ((Negated(), None), (None, Negated())):
        m.pour(tmp_path, target := counting_memory(9, storage=own), storage=given)
        assert target.dataset().obs[:, 0].tolist() == [*range(3, 12)]


@pytest.mark.parametrize(
    ("value", "words"),
    [(["x" * 2**20] * 65, r"sampler\.state\.notes.*65 MiB"), ({"$array": 1}, "reserves the key")],
    ids=["large", "reserved"],
)
def test_what_could_not_be_read_is_not_written(value, words, tmp_path):
    memory = counting_memory(9, 5, sampler=Sweep())
    memory.save(tmp_path)
    before = contents(tmp_path)
    add_counting(memory, 5, 7)
    memory.sampler.notes = value
    with pytest.raises(ValueError, match=words):
        memory.save(tmp_path)
    assert contents(tmp_path) == before


def test_an_array_in_the_other_byte_order_keeps_its_values(tmp_path):
    memory = counting_memory(9, 5, sampler=Sweep())
    memory.sampler.notes = np.array([1, 2], ">i4")
    memory.save(tmp_path)
    assert m.Memory.load(tmp_path, sampler=Sweep()).sampler.notes.tolist() == [1, 2]


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("retention", [m.Fifo, m.Reservoir, m.RewardRetention])
def test_pouring_keeps_the_links_and_joins_nothing(storage, retention, tmp_path):
    source = counting_memory(60, storage=storage(), retention=retention())
    for i in range(100):
        source.add([i], 0, i % 5 == 0, [i + 3], i % 11 == 0, False, stream=i % 3)
    source.save(tmp_path)
    target = counting_memory(70, sampler=m.Proportional())
    assert m.pour(tmp_path, target) == 60
    add_counting(target, 500, 501)
    old, new = source.dataset(), target.dataset()

    def successors(data):
        by_id = dict(zip(data.ids, data.obs[:, 0], strict=True))
        return [by_id.get(next_id) for next_id in data.next_ids[:60]]

    assert successors(new) == successors(old)
    for name in ("obs", "action", "reward", "next_obs", "terminated"):
        np.testing.assert_array_equal(getattr(new, name)[:60], getattr(old, name))
