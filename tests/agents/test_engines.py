"""Both engines compute the same, whatever a user edits."""

import copy
import itertools
import random
import signal
import sys
import time
from collections import UserDict

import numpy as np
import pytest
import torch
from gymnasium.spaces import Dict, MultiBinary, MultiDiscrete
from making import AGENTS, ENGINES, TD3, assert_alike, build, make, numbers, random_batch, train
from toy_envs import OBSERVATIONS

from relive.agents import DDPG, DQN, SAC, Agent, Rainbow, learner
from relive.agents.engine import EngineError, StaleTapeError

pytestmark = pytest.mark.trains

COMMON = [
    {"loss": "huber", "max_grad_norm": 0.05, "tau": 0.1, "target_every": 0, "layer_norm": True},
    {"loss": "mse", "max_grad_norm": None, "tau": 1, "target_every": 3, "weight_decay": 0.5},
    {"hidden": [], "lr_final": 0, "lr_steps": 5, "scale_obs": True},
    {"hidden": [7, 130, 9], "obs": OBSERVATIONS["nested"]},
]
MASKED = Dict(observation=OBSERVATIONS["vector"], legal_actions=MultiBinary(3))
VARIANTS = [(cls, changes) for cls in AGENTS for changes in COMMON] + [
    (DQN, {"double": False, "dueling": True, "obs": MASKED}),
    (DQN, {"dueling": True, "dueling_streams": 1, "action": MultiDiscrete([9, 4, 5])}),
    (Rainbow, {"noisy": False, "quantiles": 1, "dueling": False, "double": False}),
    (Rainbow, {"action": MultiBinary(7)}),
    (DDPG, {"noise": "ou", "actor_lr": 1e-4}),
    (DDPG, TD3),
    (SAC, {"twin": False, "actor_delay": 2, "learn_temperature": False}),
    (SAC, {"obs": Dict(eye=OBSERVATIONS["gray"], ear=OBSERVATIONS["vector"])}),
]


@pytest.mark.parametrize(("cls", "changes"), VARIANTS)
def test_engines_agree_update_by_update(cls, changes):
    reference, fused = (make(cls, engine, **changes) for engine in ENGINES)
    for step in range(1, 7):
        batch = random_batch(reference, step, count=16 if step % 3 else 5)
        for agent in (reference, fused):
            agent.advance(step)
        np.testing.assert_allclose(fused.act(batch.obs), reference.act(batch.obs), atol=1e-4)
        ours, theirs = fused.update(batch), reference.update(batch)
        np.testing.assert_allclose(ours.td_errors, theirs.td_errors, atol=1e-4)
        assert ours.metrics == pytest.approx(theirs.metrics, abs=1e-4)
        np.testing.assert_allclose(fused.td_errors(batch), reference.td_errors(batch), atol=1e-4)
        assert_alike(fused, reference)
    if "eye" not in str(changes):
        assert not [op for x in fused.torch_engine._replays.values() for op in x.tape.through_torch]


@pytest.mark.parametrize("cls", AGENTS)
def test_recording_changes_nothing(cls):
    reference, fused = (make(cls, engine) for engine in ENGINES)
    np.testing.assert_equal(fused.state(), reference.state())


@pytest.mark.parametrize("cls", AGENTS)
def test_nan_is_never_hidden(cls):
    agent = make(cls)
    batch = random_batch(agent, 0)
    batch.obs[3, 0] = np.nan
    assert np.isnan(sum(agent.update(batch).metrics.values()))


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (learner, "EPSILON", 0.1),
        (learner, "BETA1", 0.0),
        (Agent, "loss", lambda self, errors, weight: (weight * errors.abs()).mean()),
        (learner.Learner, "follow", lambda self, tau: self.data[1].mul_(0.5)),
    ],
)
@pytest.mark.parametrize("when", ["before", "later"])
def test_an_edit_to_the_library_is_obeyed(owner, name, value, when, monkeypatch):
    usual = train(make(DDPG), range(6))
    if when == "before":
        monkeypatch.setattr(owner, name, value)
    agents = [train(make(DDPG, engine), range(3)) for engine in ("torch", "auto")]
    monkeypatch.setattr(owner, name, value)
    reference, fused = (train(agent, range(3, 6)) for agent in agents)
    assert_alike(fused, reference)
    with pytest.raises(AssertionError):
        assert_alike(fused, usual)


SHARED = {"calls": 0}
CALLS = 0


def count_on_self(self):
    self.calls = getattr(self, "calls", 0) + 1
    return self.calls


def count_on_class(self):
    type(self).tally += 1
    return self.tally


def count_in_a_global(self):
    global CALLS
    CALLS += 1
    return CALLS


def count_in_a_dict(self):
    SHARED["calls"] += 1
    return SHARED["calls"]


def count_in_a_list(self):
    self.seen.append(None)
    return len(self.seen)


def count_in_an_array(self):
    self.array += 1
    return float(self.array[0])


def count_in_a_closure():
    calls = 0

    def count(self):
        nonlocal calls
        calls += 1
        return calls

    return count


def count_in_an_import(self):
    import making

    making.calls += 1
    return making.calls


def count_unseen(self):
    """The count has no effect on the first recordings."""
    SHARED["calls"] += 1
    return 1 + 4 * (SHARED["calls"] > 4)


class Defaults:
    boost, calls = 1.0, 0


def count_over_a_default(self):
    self.defaults.calls += 1
    return 1 + 4 * (self.defaults.calls > 4)


class Knobs:
    def __init__(self):
        self.boost = 1.0


def edited(factor):
    """A DQN whose loss is multiplied by `factor(agent)`."""

    class Edited(DQN):
        tally, boost, weight = 0, 1.0, factor

        def build(self, *spaces):
            super().build(*spaces)
            self.seen, self.array, self.ticks = [], np.zeros(1), itertools.count(1)
            self.schedule = (1 + 4 * (n > 2) for n in itertools.count())
            self.knobs, self.mapping = Knobs(), UserDict(boost=1.0)
            self.crowd, self.normal = {self.knobs}, torch.distributions.Normal(0, 1)
            self.defaults = Defaults()
            self.dial, self.held = torch.ones(()), {"boost": 1.0}

        def advance(self, step):
            super().advance(step)
            if step >= 10_000:
                self.boost = self.held["boost"] = 5.0
                self.defaults.boost = self.knobs.boost = self.mapping["boost"] = 5.0
                self.normal = torch.distributions.Normal(0, 5)
                self.dial.fill_(5)
                self.extra = 5.0

        def loss(self, errors, weight):
            return self.weight() * super().loss(errors, weight)

    return Edited


STEPS = range(9_997, 10_003)
FROM_THE_START = {
    "writes Python state": [
        lambda: count_on_self, lambda: count_on_class, lambda: count_in_a_global,
        lambda: count_in_a_dict, lambda: count_in_a_list, lambda: count_in_an_array,
        count_in_a_closure, lambda: count_in_an_import, lambda: count_unseen,
        lambda: count_over_a_default,
    ],
    "draws from a Python or NumPy generator": [
        lambda: lambda self: self.rng.random(),
        lambda: lambda self: random.random(),
        lambda: lambda self: np.random.rand(),  # noqa: NPY002
    ],
    "reads an iterator": [
        lambda: lambda self: next(self.ticks),
        lambda: lambda self: self.schedule.send(None),
    ],
    "calls next": [lambda: lambda self: next(iter([2]))],
    "calls time": [lambda: lambda self: time.time() * 0 + 2],
    "takes a number out of a tensor": [lambda: lambda self: self.dial.item()],
    "takes numbers out of a tensor": [lambda: lambda self: self.dial.tolist()],
    "reads a Python value that changes (step)": [lambda: lambda self: 1 + 4 * (self.step > 9999)],
}  # fmt: skip


def both_engines(factory):
    global CALLS
    found = []
    for engine in ("torch", "auto"):
        CALLS = SHARED["calls"] = sys.modules["making"].calls = 0
        random.seed(0)
        np.random.seed(0)  # noqa: NPY002
        agent, why = build(edited(factory()), engine, max_grad_norm=None)
        agent.torch_engine.on_fallback = (said := []).append
        found.append(train(agent, STEPS))
    assert_alike(*found)
    return found[1], why, said


@pytest.mark.parametrize(
    ("reason", "factory"), [(key, x) for key, edits in FROM_THE_START.items() for x in edits]
)
def test_code_that_a_replay_cannot_stand_for_runs_on_torch_and_says_why(reason, factory):
    agent, why, _ = both_engines(factory)
    assert agent.engine == "torch" and reason in why
    with pytest.raises(ValueError, match="engine=fused is not possible"):
        make(edited(factory()), "fused")


def extra_if_any(self):
    try:
        return self.extra
    except AttributeError:
        return 1.0


@pytest.mark.parametrize(
    "factor",
    [
        lambda self: self.boost,
        lambda self: self.held["boost"],
        lambda self: getattr(self, "extra", 1.0),
        extra_if_any,
        lambda self: getattr(self, "tsoob"[::-1]),
        lambda self: sum(vars(self.knobs).values()),
        lambda self: sum(knobs.boost for knobs in self.crowd),
        lambda self: self.normal.scale,
        lambda self: self.defaults.boost,
        lambda self: self.mapping["boost"],
    ],
)
def test_an_edit_that_begins_late_is_obeyed_and_resumes_exactly(factor):
    agent, why, said = both_engines(lambda: factor)
    assert why is None and len(said) == 1 and "reads a Python value that changes" in said[0]
    assert agent.engine == "torch"
    first, resumed = (make(edited(factor), "auto", max_grad_norm=None) for _ in range(2))
    resumed.restore(train(first, STEPS[:4]).state())
    np.testing.assert_equal(numbers(train(resumed, STEPS[4:])), numbers(agent))
    with pytest.raises(EngineError, match="engine=fused is not possible"):
        train(make(edited(factor), "fused"), STEPS)


@pytest.mark.parametrize("factor", [lambda self: self.dial, lambda self: torch.rand(()) + 1])
def test_tensors_that_change_and_torchs_draws_stay_fused(factor):
    before = torch.get_rng_state()
    agent, why, said = both_engines(lambda: factor)
    assert why is None and not said and torch.equal(torch.get_rng_state(), before)
    resumed = make(edited(factor), max_grad_norm=None)
    resumed.restore(train(make(edited(factor), max_grad_norm=None), STEPS[:4]).state())
    np.testing.assert_equal(numbers(train(resumed, STEPS[4:])), numbers(agent))


@pytest.mark.parametrize(
    "edit",
    [
        lambda agent: agent.q.online.layers[0].requires_grad_(False),
        lambda agent: setattr(agent, "loss", lambda errors, weight: errors.abs().mean()),
        lambda agent: setattr(agent, "max_norm", 0.01),
        lambda agent: agent.q.online.layers[0].register_forward_hook(lambda _, x, out: 2 * out),
        lambda agent: agent.q.online.norms.insert(0, torch.nn.Tanh()),
    ],
)
def test_an_edit_to_a_live_agent_is_obeyed(edit):
    agents = [train(make(DQN, engine), range(4)) for engine in ("torch", "auto")]
    for agent in agents:
        edit(agent)
        train(agent, range(4, 7)).audit()
    assert_alike(*agents)


def test_an_edit_that_only_an_audit_finds_is_an_error_in_a_plain_loop():
    def edit(agent):
        agent.q.parameters[0].register_hook(lambda gradient: -gradient)

    agents = [train(make(DQN, "auto"), range(4)) for _ in range(3)]
    for agent in agents:
        edit(agent)
        train(agent, [4])
    agents[2].max_norm = 0.01  # A change that is seen in time must not hide the earlier one.
    for agent, notice in zip(agents, (Agent.state, Agent.audit, Agent.audit), strict=True):
        for _ in range(2):
            with pytest.raises(StaleTapeError, match="may have used its old value"):
                notice(agent)
    edit(agent := train(make(DQN, "auto"), range(4)))
    with pytest.raises(StaleTapeError):
        train(agent, range(4, 20))


@pytest.mark.parametrize("cls", [SAC, edited(lambda self: torch.rand(()) + self.dial.mul_(0.9))])
def test_audits_change_no_bit(cls):
    plain, audited = train(make(cls), range(8)), make(cls)
    for step in range(8):
        train(audited, [step]).audit()
    np.testing.assert_equal(audited.state(), plain.state())


def test_a_side_effect_in_a_module_that_the_update_imports_first(tmp_path, monkeypatch):
    def count(self):
        import first_tally

        first_tally.calls += 1
        return 1 + 4 * (first_tally.calls > 99)

    (tmp_path / "first_tally.py").write_text("calls = 0")
    monkeypatch.syspath_prepend(tmp_path)
    assert "writes Python state (calls)" in build(edited(count), "auto")[1]


def test_a_global_with_the_name_of_an_attribute_is_not_taken_for_it(monkeypatch):
    monkeypatch.setitem(globals(), "boost", 0)
    agent = train(make(edited(lambda self: self.boost)), range(3))
    monkeypatch.setitem(globals(), "boost", 1)
    assert train(agent, range(3, 5)).engine == "fused"


def test_batches_that_are_short_while_the_buffer_fills_are_not_recorded():
    agent = make(SAC)
    tapes = [*agent.torch_engine._replays]
    for count in (2, 3):
        agent.update(batch := random_batch(agent, 0, count))
        agent.td_errors(batch)
    assert [*agent.torch_engine._replays] == tapes and agent.engine == "fused"


def test_a_copy_of_an_agent_acts_with_its_own_weights():
    agent = make(DDPG)
    obs = random_batch(agent, 0, count=1).obs
    before, twin = agent.policy(obs), copy.deepcopy(agent)
    train(agent, range(9))
    assert (agent.policy(obs) != before).any()
    np.testing.assert_array_equal(twin.policy(obs), before)


@pytest.mark.parametrize("cls", [DQN, SAC])
def test_a_copy_of_an_agent_learns_as_the_original_does(cls):
    twin = copy.deepcopy(agent := train(make(cls, lr_steps=4), [0]))
    np.testing.assert_equal(*(numbers(train(x, range(1, 4))) for x in (twin, agent)))


def test_a_signal_that_arrives_while_recording_is_not_blamed_on_the_agent():
    usual = signal.signal(signal.SIGUSR1, lambda *_: time.time())
    try:
        agent = make(edited(lambda self: signal.raise_signal(signal.SIGUSR1) or 1), "auto")
    finally:
        signal.signal(signal.SIGUSR1, usual)
    assert agent.engine == "fused"
