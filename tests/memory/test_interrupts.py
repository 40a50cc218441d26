"""Ctrl-C at every line of every call leaves a whole memory."""

import copy
import itertools
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from relive import memory as m

pytestmark = pytest.mark.filterwarnings("ignore:A step of stream")
SOURCE = tuple(str(Path(m.__file__).parents[1] / name) for name in ("memory", "common"))
SPACE = Box(0, 999, (2, 40))
STORAGES = [m.FullStorage, m.SharedStorage, lambda: m.CompressedStorage(frames=2)]
SAMPLERS = [m.Uniform, m.Proportional, m.LAP, lambda: m.Rank(resort=0.3)]
RETENTIONS = [m.Fifo, lambda: m.RewardRetention(correct_bias=True), m.Reservoir, m.Surprise]
PARTS = [(STORAGES[i % 3], *pair) for i, pair in enumerate(itertools.product(SAMPLERS, RETENTIONS))]


def interrupt(call, memory, *lines):
    """Raise before the `lines[0]`-th line that `call` runs, and so on. Returns whether it did."""
    count, raised = itertools.count(), []

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(SOURCE):
            return None
        if event == "line" and next(count) in lines:
            raised.append(True)
            raise KeyboardInterrupt
        return trace

    def trace_again(*_):  # Python drops a trace function that has raised.
        if len(raised) < len(lines):
            sys.settrace(trace)

    sys.setprofile(trace_again if lines[1:] else None)
    sys.settrace(trace)
    try:
        call(memory)
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
        sys.settrace(None)
    return bool(raised)


def interrupted_copies(original, call):
    """Each different memory that an interrupt of `call` can leave."""
    pickled, seen = pickle.dumps(original), set()
    for line in itertools.count():
        memory = pickle.loads(pickled)
        if not interrupt(call, memory, line):
            assert line > 3
            return
        if (result := pickle.dumps(memory)) not in seen:
            seen.add(result)
            yield memory


def look(i):
    return np.float32([[i] * 40, [i + 1] * 40])


def add(memory, i):
    memory.add(look(i), i % 3, i, look(i + 1), i % 7 == 6, False, extras={"step": i})


def filled(steps, storage, sampler, retention):
    parts = {"storage": storage(), "sampler": sampler(), "retention": retention()}
    memory = m.Memory(5, SPACE, Discrete(3), 0, extras={"step": Discrete(999)}, **parts)
    for i in range(steps):
        add(memory, i)
        memory.update_priorities(memory.sample(1).ids, [i % 4])
    return memory


def contents(memory):
    data = memory.dataset()
    steps = data.extras["step"]
    assert (data.obs[:, 0, 0] == steps).all() and (data.next_obs[:, 1, -1] == steps + 2).all()
    assert (data.reward == steps).all() and (data.action == steps % 3).all()
    columns = steps, data.next_ids, data.truncated, memory.table.errors, memory.table.replays
    return [column.tolist() for column in (*columns, memory.table.tally[6:])]


def check_whole(memory, folder):
    """Loading checks every link and rebuilds all that is derived, so a twin shows any damage."""
    memory.save(folder)
    found = []
    for twin in (memory, m.Memory.load(folder)):
        for i in range(100, 107):
            add(twin, i)
            batch = twin.sample(6, n_step=2)
            found.append((batch.ids.tolist(), batch.weight.tolist(), batch.reward.tolist()))
        pools = getattr(twin.storage, "pools", [])
        found.append((contents(twin), [(pool.live, sum(pool.references)) for _, pool in pools]))
    assert found[:8] == found[8:]


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)


@pytest.mark.parametrize(
    ("steps", "parts"), [*((9, x) for x in PARTS), *itertools.product([0, 3], PARTS[-3:])]
)
def test_a_step_is_added_whole_or_not_at_all(steps, parts, tmp_path):
    before, after = filled(steps, *parts), filled(steps, *parts)
    add(after, steps)
    for memory in interrupted_copies(before, lambda x: add(x, steps)):
        if memory.table.arrivals == steps:
            assert contents(memory)[0] == contents(before)[0]
            assert vars(memory.retention).get("turn") == vars(before.retention).get("turn")
        else:
            assert contents(memory) == contents(after)
        check_whole(memory, tmp_path)


CALLS = {
    "update": lambda x: x.update_priorities(x.table.ids[:3], np.float32([9, 0, 5])),
    "end": lambda x: x.end_episode(),
    "clear": lambda x: x.clear(),
    "sample": lambda x: x.sample(3, n_step=2),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("parts", [PARTS[7], PARTS[13], PARTS[14]])
def test_other_calls_happen_whole_or_not_at_all(call, parts, tmp_path):
    before, after = filled(10, *parts), filled(10, *parts)
    call(after)
    for memory in interrupted_copies(before, call):
        assert contents(memory) in (contents(before), contents(after))
        check_whole(memory, tmp_path)


def test_a_second_interrupt_during_the_repair_does_no_harm(tmp_path):
    before, rng = filled(9, *PARTS[14]), np.random.default_rng(0)
    for first, gap in rng.integers(1, 200, (40, 2)).tolist():
        memory = copy.deepcopy(before)
        interrupt(lambda x: add(x, 9), memory, first, first + gap)
        check_whole(memory, tmp_path)


def test_the_step_of_a_vector_environment_is_not_split():
    def step(memory, obs, next_obs, ended):
        memory.add_vector(obs, [0, 0], next_obs, [0, 0], ended, [False, False], {})

    before = m.Memory(9, Discrete(9), Discrete(2))
    for memory in interrupted_copies(before, lambda x: step(x, [1, 2], [3, 4], [True, True])):
        if len(memory):
            step(memory, [3, 4], [0, 0], [False, False])  # Only resets.
            assert memory.dataset().obs.tolist() == [1, 2]


def test_an_interrupted_save_or_pour_leaves_both_sides_whole(tmp_path):
    old, new = filled(4, *PARTS[1]), filled(9, *PARTS[1])
    for line in range(0, 3000, 71):
        old.save(tmp_path / "saved")
        interrupt(lambda x: x.save(tmp_path / "saved"), new, line)
        assert contents(m.Memory.load(tmp_path / "saved")) in (contents(old), contents(new))
        target = filled(0, *PARTS[2])
        interrupt(lambda x: m.pour(tmp_path / "saved", x), target, 2 * line)
        assert target.check_links and len(target) in (0, 4, 5)
        check_whole(target, tmp_path / "target")


def test_a_bank_with_hindsight_stays_whole():
    def pays(achieved, desired, info):
        return (achieved == desired) - 1.0

    def replay(bank):
        batch = bank.sample(4)
        assert (batch.reward == (batch.action + 1 == batch.obs["desired_goal"]) - 1).all()
        bank.update_priorities(batch.ids, np.float32(batch.action))

    space = Dict(achieved_goal=Discrete(9), desired_goal=Discrete(9))
    members = {name: m.Memory(5, space, Discrete(9), 0, sampler=m.Proportional()) for name in "ab"}
    for member, i in itertools.product(members.values(), range(4)):
        obs, next_obs = ({"achieved_goal": x, "desired_goal": 8} for x in (i, i + 1))
        member.add(obs, i, -1, next_obs, False, False)
    bank = m.Hindsight(m.MemoryBank(members), pays)
    for line in range(0, 1500, 7):
        interrupt(replay, bank, line)
        for member in members.values():
            expected = (member.table.errors + np.float64(1e-6)) ** 0.6
            assert member.sampler.tree.total == pytest.approx(expected.sum())
        replay(bank)


class Faulty(m.Uniform):
    def added(self, slot):
        raise ZeroDivisionError


def test_a_fault_in_a_hook_does_not_lock_the_transitions_away():
    memory = filled(0, m.SharedStorage, Faulty, m.Fifo)
    with pytest.raises(ZeroDivisionError):
        add(memory, 0)
    assert contents(memory)[0] == [0]
