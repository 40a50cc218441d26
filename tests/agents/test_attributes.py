"""What a subclass keeps in its attributes is saved without being asked for."""

import collections
import dataclasses
import enum
import io
import itertools
import logging
import random

import numpy as np
import pytest
import torch
from making import make, numbers, train

from relive.agents import DQN, SAC, Learner
from relive.common.state import load_tensors, save_tensors


@dataclasses.dataclass
class Knobs:
    strength: float = 1.0
    password: str = "hunter2"


class Hoarder(DQN):
    default = 0.5

    def build(self, *spaces):
        super().build(*spaces)
        self.count, self.projection = torch.zeros(()), np.random.default_rng().normal(size=2)
        self.knobs, self.recent, self.visits = Knobs(), collections.deque(maxlen=3), {}
        self.extra = torch.nn.Linear(3, 1)
        self.adam, self.file = torch.optim.Adam(self.extra.parameters()), io.StringIO()
        self.unlisted, self.dice = Learner(torch.nn.Linear(3, 1), self.device), torch.Generator()
        self.constant, self.best = self.default, -np.inf

    def loss(self, errors, weight):
        self.best = max(self.best, errors.max().item())
        self.recent.append(errors.detach().mean())
        self.visits[self.step % 2, "x"] = self.visits.get((self.step % 2, "x"), 0) + 1
        self.knobs.strength *= 0.9
        self.made_late = getattr(self, "made_late", np.float32(1)) * 2
        x = torch.randn(3, generator=self.dice)
        self.adam.zero_grad()
        self.extra(x).square().backward()
        self.adam.step()
        self.unlisted.minimize(self.unlisted.online(x).square().sum(), 0.1, np.inf)
        parts = (
            self.count.add_(1), self.knobs.strength, self.best, self.made_late, *self.recent,
            *self.visits.values(), self.extra.bias.item(), self.unlisted.online.bias.item(),
        )  # fmt: skip
        return super().loss(errors - sum(parts) * self.projection[0] / 100, weight)


def through_a_file(agent, path):
    save_tensors(path, "agent", agent.state())
    return load_tensors(path, "agent")


def test_an_agent_goes_on_with_the_same_bits(tmp_path):
    whole, resumed = train(make(Hoarder, "torch"), range(5)), make(Hoarder, "torch")
    count = resumed.count
    resumed.restore(through_a_file(whole, tmp_path / "agent"))
    assert resumed.count is count and not resumed.unrestored
    np.testing.assert_array_equal(*(numbers(train(x, range(5, 9))) for x in (whole, resumed)))


def test_constants_follow_the_code_and_stay_out_of_the_file(tmp_path):
    state = through_a_file(train(make(Hoarder, "torch"), [1]), tmp_path / "agent")
    resumed = make(type("Edited", (Hoarder,), {"default": 0.7}), "torch")
    resumed.restore(state)
    assert resumed.constant == 0.7 and b"hunter2" not in (tmp_path / "agent").read_bytes()


Phase = enum.Enum("Phase", "EARLY LATE")
Level = enum.IntEnum("Level", "LOW HIGH")
Pair = collections.namedtuple("Pair", "step loss")
SHARED = Knobs(1.0), Knobs(2.0)


class Slotted:
    __slots__ = ("__hidden", "late")

    def __init__(self):
        self.__hidden = 0

    def move(self):
        self.__hidden, self.late = 1, 2

    def read(self):
        return self.__hidden, self.late


class Counting(torch.nn.Linear):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.calls, self.mean = 0, torch.zeros(inputs)
        self.register_buffer("seen", torch.zeros(()), persistent=False)

    def forward(self, x):
        if self.training:
            self.calls, self.mean = self.calls + 1, self.mean.lerp(x.detach().mean(0), 0.5)
            self.seen += len(x)
        return super().forward(x - self.mean + self.seen / (self.calls + 1) / 100)


def counter():
    count = 0

    def step():
        nonlocal count
        return (count := count + 1)

    return step


def resume(first, change, path, cls=DQN):
    """An agent whose `x` is `first()` has run `change`. Returns it, and one that restored it."""

    class Own(cls):
        def build(self, *spaces):
            super().build(*spaces)
            self.x = first()

    agent, resumed = make(Own, "torch"), make(Own, "torch")
    exec(change, globals(), {"a": agent})
    resumed.restore(through_a_file(agent, path / "agent"))
    return agent, resumed


@pytest.mark.parametrize(
    ("first", "change", "reading"),
    [
        (random.Random, "a.x.gauss()", "a.x.gauss(), a.x.random()"),
        (lambda: random.Random().random, "a.x()", "a.x()"),
        (np.random.RandomState, "a.x.normal()", "a.x.normal(size=2)"),
        (np.random.default_rng, "a.x.random()", "a.x.random()"),
        (lambda: Counting(2, 1), "a.x(torch.ones(3, 2))", "a.x.calls, a.x.mean, a.x.seen"),
        (lambda: Counting(2, 1), "a.x(torch.ones(2)).backward()", "a.x.weight.grad"),
        (torch.nn.Dropout, "a.x.eval().p = 0.1", "a.x.p, a.x.training"),
        (Slotted, "a.x.move()", "a.x.read()"),
        (counter, "a.x()", "a.x()"),
        (lambda: Phase.EARLY, "a.x = Phase.LATE", "a.x is Phase.LATE, Phase.EARLY.value"),
        (list, "a.x += [Level.HIGH, b'ab', {3, 1}, np.int8(2), np.nan]", "a.x"),
        (lambda: SHARED[0], "a.x = SHARED[1]", "a.x, SHARED[0].strength == 1"),
        (list, "a.x = collections.deque([Pair(1, 2.0)], 3)", "a.x"),
        (lambda: collections.deque(maxlen=2), "a.x = collections.deque([1], 5)", "a.x"),
        (list, "a.x = collections.Counter('aab')", "a.x"),
        (lambda: torch.zeros(1).long(), "a.x = a.x + 0.5", "a.x"),
        (lambda: [[[[Knobs()]]]], "a.x[0][0][0][0].strength = 3", "a.x"),
        (lambda: logging.getLogger("own"), "a.x.info('hello')", "a.x"),
        (lambda: [0.0] * 200_000, "pass", "len(a.x)"),
        (list, "a.max_norm, a.q.decay = 3, 0.25", "a.max_norm, a.q.decay"),
        (list, "a.explorer.hold = a.policy.extra = 7", "a.explorer.hold, a.policy.extra"),
        (list, "a.options = a.options.model_copy(update={'tau': 0.5})", "a.options"),
        (list, "a.q.online.layers[0].requires_grad_(False)", "a.q.parameters[0].requires_grad"),
    ],
)
def test_a_change_is_restored(first, change, reading, tmp_path):
    agent, resumed = resume(first, change, tmp_path)
    assert not resumed.unrestored
    assert repr(eval(reading, globals(), {"a": resumed})) == repr(
        eval(reading, globals(), {"a": agent})
    )
    assert (SHARED[0].strength, Phase.EARLY.value) == (1, 1)


@pytest.mark.parametrize(
    ("first", "change", "name"),
    [
        (list, "a.late = Knobs()", "late"),
        (list, "a.late = random.Random()", "late"),
        (list, "a.x += [0.0] * 200_000", "x"),
        (lambda: [0.0] * 200_000, "a.x[5] = 1", "x"),
        (list, "a.x.append(Knobs())", "x"),
        (list, "a.x = np.array(['text'])", "x"),
        (list, "del a.x", "x"),
        (lambda: abs, "a.x = max", "x"),
        (itertools.count, "next(a.x)", "x"),
        (lambda: bytearray(1), "a.x[0] = 1", "x"),
        (list, "a.x = a.q.online", "x"),
        (list, "a.q.target.value = torch.nn.ReLU()", "q.target.value"),
        (torch.nn.ReLU, "a.x.register_forward_hook(print)", "x"),
    ],
)
def test_what_cannot_be_restored_is_named(first, change, name, tmp_path):
    assert name in resume(first, change, tmp_path)[1].unrestored


@pytest.mark.parametrize("cls", [DQN, SAC])
def test_the_attributes_of_a_network_of_ones_own(cls, tmp_path):
    own = type("Own", (cls,), {"spec": lambda x: cls.spec(x)._replace(body=Counting)})
    whole, resumed = train(make(own, "torch"), range(5)), make(own, "torch")
    resumed.restore(through_a_file(whole, tmp_path / "agent"))
    assert not resumed.unrestored
    np.testing.assert_array_equal(*(numbers(train(x, range(5, 9))) for x in (whole, resumed)))


def test_what_is_back_at_its_first_value_is_restored_too(tmp_path):
    class Own(DQN):
        def build(self, *spaces):
            super().build(*spaces)
            self.odd = False

        def advance(self, step):
            super().advance(step)
            self.odd = not self.odd

    (resumed := make(Own, "torch")).restore(train(make(Own, "torch"), [1, 2]).state())
    assert not resumed.odd


def test_a_recurrent_agent_has_nothing_to_name():
    agent, resumed = (make(SAC, "torch", recurrent=True) for _ in range(2))
    for act in agent.act, agent.policy:
        act(np.ones((2, 3), np.float32))
    resumed.restore(state := agent.state())
    assert not resumed.unrestored and {*state["attributes"]["parts"]} == {"explorer", "pessimism"}
