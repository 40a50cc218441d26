"""Every storage × sampler × retention, against a naive list."""

import itertools
import tempfile

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from naive import EXTRAS, GAMMA, NESTED, PICTURE, Item, arrives, check_hindsight, nest, pays
from nests import assert_same, row, stack

from relive import memory as m

pytestmark = pytest.mark.filterwarnings("ignore:A step of stream")

STORAGES = {
    "full": m.FullStorage,
    "shared": m.SharedStorage,
    "stacks": lambda: m.SharedStorage(frames=3),
    "compressed": lambda: m.CompressedStorage(frames=3),
}
SAMPLERS = {
    "without": m.Uniform,
    "with": lambda: m.Uniform(replacement=True),
    "proportional": m.Proportional,
    "rank": lambda: m.Rank(resort=0.5),
    "lap": m.LAP,
}
RETENTIONS = {
    "fifo": m.Fifo,
    "reward": m.RewardRetention,
    "reservoir": m.Reservoir,
    "surprise": m.Surprise,
}
errors = st.sampled_from([0.0, 0.25, -0.5, 1.0, 3.0, -1024.0])
steps = st.fixed_dictionaries(
    {
        "frame": st.integers(0, 3),
        "jump": st.sampled_from([False, False, False, True]),
        "reward": st.sampled_from([0.0, 0.0, 1.0, -2.0]),
        "ends": st.sampled_from(
            [(False, False)] * 5 + [(True, False), (False, True), (True, True)]
        ),
        "stream": st.integers(0, 1),
    }
)


class Machine(RuleBasedStateMachine):
    """`memory` takes every kind of call. `twin` adds one step at a time, and is never saved."""

    def __init__(self, storage, sampler, retention):
        super().__init__()
        self.names = storage, sampler, retention

    @initialize(
        capacity=st.sampled_from([1, 2, 3, 5, 7, 17]),
        first=st.lists(steps, max_size=20),
        nested=st.booleans(),
        extras=st.booleans(),
        check_links=st.sampled_from([True, True, False]),
    )
    def create(self, capacity, first, nested, extras, check_links):
        storage, sampler, retention = self.names
        self.nested, self.extras, self.check_links = nested, extras, check_links
        self.memory, self.twin = (
            m.Memory(
                capacity, NESTED if nested else PICTURE, Discrete(1000), seed=0,
                storage=STORAGES[storage](), sampler=SAMPLERS[sampler](),
                retention=RETENTIONS[retention](), extras=EXTRAS if extras else None,
                check_links=check_links,
            )
            for _ in range(2)
        )  # fmt: skip
        self.capacity, self.held, self.open, self.history, self.line = capacity, [], {}, [], []
        self.extend(first)

    def observe(self, picture):
        return nest(picture) if self.nested else picture

    def offer(self, step, error=None):
        """Give one step to the model and the twin."""
        last = self.open.pop(step["stream"], None)
        frame = np.full((1, 128), step["frame"], np.uint8)
        obs = frame.repeat(3, 0) if last is None or step["jump"] else last.next_obs
        next_obs = np.concatenate([obs[1:], frame + len(self.history) % 2])
        number = len(self.history)
        extras = {"cost": np.float32(number / 4), "state": np.int16([number, 1, 2])}
        item = Item(
            obs, number, step["reward"], next_obs, *step["ends"], extras if self.extras else {}
        )
        seen, seen_next = self.observe(obs), self.observe(next_obs)
        arguments = seen, number, item.reward, seen_next, *step["ends"], step["stream"]
        new_id = self.twin.add(*arguments, error, item.extras)

        kept = set(self.twin.dataset().ids)
        gone = [old for old in self.held if old.id not in kept]
        assert len(gone) == (len(self.held) == self.capacity and new_id is not None)
        assert new_id is not None or self.names[2] == "reservoir"
        for victim in gone:
            self.check_victim(victim)
            self.held.remove(victim)
        if new_id is not None:
            assert new_id not in {old.id for old in self.history}
            largest = max((old.error for old in self.held), default=1.0)
            item.id, item.error = new_id, largest if error is None else abs(error)
            self.held.append(item)
            self.line.append(item)
        self.history.append(item)
        if last is not None and (not self.check_links or (obs == last.next_obs).all()):
            last.successor = item
        if not any(step["ends"]):
            self.open[step["stream"]] = item
        return arguments, item.extras

    def check_victim(self, victim):
        if self.names[2] == "fifo":
            assert victim is self.held[0]
        elif self.names[2] == "reward":
            while (spared := self.line.pop(0)) is not victim:
                assert spared.reward != 0
                self.line.append(spared)
        elif self.names[2] == "surprise":
            had_chance = [
                item for item in self.held
                if item.replayed or len(self.history) - item.action >= self.capacity
            ]  # fmt: skip
            assert victim in had_chance
            assert victim.error == min(item.error for item in had_chance)

    @rule(step=steps, error=st.none() | errors)
    def add(self, step, error):
        arguments, extras = self.offer(step, error)
        self.memory.add(*arguments, error, extras)

    @rule(many=st.lists(steps, min_size=1, max_size=9))
    def extend(self, many):
        if many:
            columns, extras = stack([self.offer(step) for step in many])
            self.memory.extend(*columns, extras=extras)

    @rule(stream=st.integers(0, 1))
    def end_episode(self, stream):
        self.memory.end_episode(stream)
        self.twin.end_episode(stream)
        if item := self.open.pop(stream, None):
            item.truncated = True

    @precondition(lambda self: self.held)
    @rule(count=st.integers(1, 9), n_step=st.integers(1, 4))
    def sample(self, count, n_step):
        batch = self.memory.sample(count, GAMMA, n_step)
        assert_same(batch, self.twin.sample(count, GAMMA, n_step))
        if self.names[1] == "without":
            assert len(set(batch.ids)) == len(batch.ids) == min(count, len(self.held))
        else:
            assert len(batch.ids) == count
        items = [{item.id: item for item in self.held}[i] for i in batch.ids]
        for i, item in enumerate(items):
            chain = self.chain(item, n_step)
            assert batch.action[i] == item.action
            assert_same(row(batch.obs, i), self.observe(item.obs))
            assert_same(row(batch.next_obs, i), self.observe(chain[-1].next_obs))
            assert_same(row(batch.extras, i), item.extras)
            assert batch.reward[i] == sum(GAMMA**k * x.reward for k, x in enumerate(chain))
            assert batch.discount[i] == (0 if chain[-1].terminated else GAMMA ** len(chain))
        if self.names[1] == "proportional":
            weights = np.array([(item.error + 1e-6) ** (-0.6 * 0.4) for item in items])
            np.testing.assert_allclose(batch.weight, weights / weights.max(), rtol=1e-5)
        elif self.names[1] != "rank":
            assert (batch.weight == 1).all()

    @precondition(lambda self: self.held and self.nested)
    @rule(
        n_step=st.integers(1, 4), strategy=st.sampled_from(["future", "final"]), ends=st.booleans()
    )
    def sample_in_hindsight(self, n_step, strategy, ends):
        options = {"strategy": strategy, "share": 1}
        batch, same = (
            m.Hindsight(memory, pays, arrives if ends else None, **options).sample(6, GAMMA, n_step)
            for memory in (self.memory, self.twin)
        )
        assert_same(batch, same)
        ahead = {item.id: self.chain(item, self.capacity) for item in self.held}
        check_hindsight(batch, [ahead[i] for i in batch.ids], n_step, strategy, ends)

    @precondition(lambda self: self.held)
    @rule(length=st.integers(1, 4))
    def sample_windows(self, length):
        chains = ([x.action for x in self.chain(item, length)] for item in self.held)
        whole = [chain for chain in chains if len(chain) == length]
        if not whole:
            with pytest.raises(ValueError, match="consecutive"):
                self.memory.sample_windows(3, length)
            return
        windows = self.memory.sample_windows(3, length)
        assert_same(windows, self.twin.sample_windows(3, length))
        assert all(window in whole for window in windows.action.tolist())
        item = self.history[windows.action[2, -1]]
        assert_same(row(windows.obs, (2, -1)), self.observe(item.obs))
        assert_same(row(windows.extras, (2, -1)), item.extras)

    @precondition(lambda self: self.held)
    @rule(length=st.integers(1, 6), burn_in=st.integers(0, 3), n_step=st.integers(1, 3))
    def sample_sequences(self, length, burn_in, n_step):
        found = self.memory.sample_sequences(3, length, burn_in, GAMMA, n_step)
        assert_same(found, self.twin.sample_sequences(3, length, burn_in, GAMMA, n_step))
        linked = [item.successor for item in self.held]
        for i, t in np.ndindex(found.action.shape):
            item, before = (self.history[found.action[i, at]] for at in (t, t - 1))
            assert item in self.held and found.reward[i, t] == item.reward
            assert found.first[i, t] == (item not in linked)
            if t and not found.first[i, t]:
                assert before.successor is item
            elif t > burn_in:
                assert before.successor not in self.held
            assert_same(row(found.obs, (i, t)), self.observe(item.obs))
            assert_same(row(found.next_obs, (i, t)), self.observe(item.next_obs))
            assert_same(row(found.extras, (i, t)), item.extras)
            if t >= burn_in:
                chain, at = self.chain(item, min(n_step, burn_in + length - t)), (i, t - burn_in)
                assert (found.ids[at], found.last[at]) == (item.id, t + len(chain) - 1)
                assert found.returns[at] == sum(GAMMA**k * x.reward for k, x in enumerate(chain))
                assert found.discount[at] == (0 if chain[-1].terminated else GAMMA ** len(chain))

    def chain(self, item, length):
        chain = [item]
        while len(chain) < length and chain[-1].successor in self.held:
            chain.append(chain[-1].successor)
        return chain

    @precondition(lambda self: self.held)
    @rule(reports=st.lists(st.tuples(st.integers(0, 24), errors), min_size=1, max_size=9))
    def update(self, reports):
        """Ids may repeat, or belong to transitions that are gone."""
        stored = [item for item in reversed(self.history) if item.id >= 0]
        items = [stored[back % len(stored)] for back, _ in reports]
        for item, (_, error) in zip(items, reports, strict=True):
            item.error, item.replayed = abs(error), True
        for memory in (self.memory, self.twin):
            memory.update_priorities([item.id for item in items], [error for _, error in reports])

    @precondition(lambda self: len(self.history) % 3 == 0)
    @rule()
    def clear(self):
        self.memory.clear()
        self.twin.clear()
        self.held, self.open, self.line = [], {}, []

    @rule()
    def save_and_load(self):
        with tempfile.TemporaryDirectory() as folder:
            self.memory.save(folder)
            self.memory = m.Memory.load(folder)

    @invariant()
    def holds_what_the_list_holds(self):
        data = self.memory.dataset()
        assert len(self.memory) == len(self.held)
        assert data.ids.tolist() == [item.id for item in self.held]
        for name in ("action", "reward", "terminated", "truncated"):
            assert getattr(data, name).tolist() == [getattr(item, name) for item in self.held]
        if self.held:
            expected = [(*map(self.observe, (x.obs, x.next_obs)), x.extras) for x in self.held]
            assert_same((data.obs, data.next_obs, data.extras), stack(expected))
        following = [x.successor.id if x.successor in self.held else -1 for x in self.held]
        assert data.next_ids.tolist() == following
        table = self.memory.table
        assert table.errors[np.argsort(table.ids)].tolist() == [item.error for item in self.held]
        signs = [np.sign(item.reward) for item in self.held]
        shares = [signs.count(sign) / max(1, len(signs)) for sign in (-1, 0, 1)]
        assert list(table.reward_shares().values()) == shares


@pytest.mark.parametrize(
    "names", [*itertools.product(STORAGES, SAMPLERS, RETENTIONS)], ids="-".join
)
def test_memory_behaves_like_a_list(names, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)  # Only slow, here.
    # These rewards are arbitrary, so that no goal explains them.
    monkeypatch.setattr(m.Hindsight, "_check_environment", lambda *_: None)
    options = settings(max_examples=9, stateful_step_count=25)
    run_state_machine_as_test(lambda: Machine(*names), settings=options)
