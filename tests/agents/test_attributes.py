"""What a subclass keeps in its attributes is saved without being asked for."""

import collections
import dataclasses
import io

import numpy as np
import pytest
import torch
from making import make, numbers, train

from relive.agents import DQN, Learner
from relive.common.state import load_tensors, save_tensors


@dataclasses.dataclass
class Knobs:
    strength: float = 1.0
    password: str = "hunter2"


class Hoarder(DQN):
    def build(self, *spaces):
        super().build(*spaces)
        self.count, self.projection = torch.zeros(()), np.random.default_rng().normal(size=2)
        self.knobs, self.recent, self.visits = Knobs(), collections.deque(maxlen=3), {}
        self.extra = torch.nn.Linear(3, 1)
        self.adam, self.file = torch.optim.Adam(self.extra.parameters()), io.StringIO()
        self.unlisted, self.dice = Learner(torch.nn.Linear(3, 1), self.device), torch.Generator()
        self.constant, self.best = 0.5, -np.inf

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
    resumed = make(Hoarder, "torch")
    resumed.constant = 0.7
    resumed.restore(state)
    assert resumed.constant == 0.7 and b"hunter2" not in (tmp_path / "agent").read_bytes()


@pytest.mark.parametrize("value", [Knobs(), [0.0] * 200_000], ids=["object", "long"])
def test_what_cannot_be_restored_is_named(value, tmp_path):
    agent, resumed = make(DQN, "torch"), make(DQN, "torch")
    agent.late = value
    resumed.restore(through_a_file(agent, tmp_path / "agent"))
    assert resumed.unrestored == ["late"]
