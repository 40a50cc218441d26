"""A run never ends with weights that were trained on a stale tape."""

import json
import os

import numpy as np
import pytest
from helpers import omits
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from relive.agents import DQN
from relive.agents.learner import Learner
from relive.common.errors import RunError
from relive.training import load_policy, train
from relive.training.evaluation.validation import Validation

pytestmark = pytest.mark.trains

KEYS = {
    "steps": 120, "warmup": 20, "batch_size": 8, "train_every": 1, "agent.hidden": [8],
    "log.every": 10, "eval.every": 20, "eval.episodes": 1, "eval.time_limit": 30,
    "checkpoint.every": 0, "agent.epsilon_steps": 100, "agent.lr_steps": 100,
}  # fmt: skip


class Hidden(DQN):
    """From step 90 its loss changes sign, by a value that only an audit can see."""

    def advance(self, step):
        super().advance(step)
        os.environ["RELIVE_TEST_SIGN"] = "1" if step < 90 else "-1"

    def loss(self, errors, weight):
        return int(os.environ["RELIVE_TEST_SIGN"]) * super().loss(errors, weight)


class Brief(DQN):
    """Its own attribute differs for a few steps between two audits."""

    sign = 1

    def advance(self, step):
        super().advance(step)
        self.sign = -1 if 63 <= step < 67 else 1

    def loss(self, errors, weight):
        return self.sign * super().loss(errors, weight)


class Renewed(DQN):
    def advance(self, step):
        super().advance(step)
        if step == 90:
            self.q = self.learners["q"] = Learner(self.policy.network, self.device)


class Hooked(DQN):
    def advance(self, step):
        super().advance(step)
        if step == 90:
            self.q.parameters[0].register_hook(lambda gradient: -gradient)


@pytest.fixture(autouse=True)
def sign(monkeypatch):
    monkeypatch.setenv("RELIVE_TEST_SIGN", "1")


def run(folder, agent, engine, more=None):
    os.environ["RELIVE_TEST_SIGN"] = "1"
    keys = KEYS | {"agent": agent, "agent.engine": engine, "out": folder} | (more or {})
    return train("CartPole", keys, quiet=True)


def outputs(result):
    curves = EventAccumulator(str(result.folder)).Reload()
    files = [*result.folder.glob("checkpoints/*/agent.safetensors")]
    files += [result.folder / name for name in ("best.safetensors", "episodes.csv")]
    points = [[(x.step, x.value) for x in curves.Scalars(tag)] for tag in ("loss/q", "eval/return")]
    return [path.read_bytes() for path in files], points, result.summary["eval_curve"]


@pytest.mark.parametrize("agent", [Hidden, Renewed, Hooked])
def test_without_a_checkpoint_the_run_starts_again_and_equals_one_on_torch(agent, tmp_path):
    reference, audited = (run(tmp_path / engine, agent, engine) for engine in ("torch", "auto"))
    assert outputs(audited) == outputs(reference)
    assert audited.summary["engine"] == "torch"
    assert "after 0 are discarded" in (audited.folder / "train.log").read_text()


def test_the_run_goes_back_to_its_checkpoint_and_to_the_best_policy_of_then(tmp_path, monkeypatch):
    scores, best_steps = iter([1, 3, 2, 9, 0, 0, 0, 0]), []

    def record(validation, played, usual=Validation.record):
        score = next(scores)
        usual(validation, {k: [x._replace(total=score) for x in xs] for k, xs in played.items()})
        best_steps.append(load_policy(validation.folder / "best.safetensors").step)

    monkeypatch.setattr(Validation, "record", record)
    result = run(tmp_path, Hidden, "auto", {"checkpoint.every": 50})
    assert best_steps == [20, 40, 40, 80, 40, 40, 40, 40]
    assert result.summary["eval_curve"] == [1, 3, 0, 0, 0, 0]
    assert [step for step, _ in outputs(result)[1][1]] == [20, 40, 60, 80, 100, 120]
    assert "after 50 are discarded" in (tmp_path / "train.log").read_text()


HOOKED = []


def hook(step, curves):
    HOOKED.append((step, "eval/return" in curves))


def test_the_hook_gets_each_step_once_although_the_run_goes_back(tmp_path):
    run(tmp_path, Hidden, "auto", {"checkpoint.every": 50, "log.hook": hook})
    assert "are discarded" in (tmp_path / "train.log").read_text()
    assert [(step, step % 20 == 0) for step in range(10, 121, 10)] == HOOKED


def test_the_fused_engine_stops_instead_and_saves_nothing_stale(tmp_path):
    with pytest.raises(RunError, match=r"old value.*checkpoint of step 50 is intact"):
        run(tmp_path, Hidden, "fused", {"checkpoint.every": 50})
    assert [path.name for path in tmp_path.glob("checkpoints/*")] == ["step_000000050"]


def test_a_brief_change_is_obeyed_and_the_run_stays_on_torch_when_it_resumes(tmp_path):
    whole = run(tmp_path / "whole", Brief, "auto")
    run(tmp_path / "parts", Brief, "auto", {"steps": 80})
    parts = train(None, {"resume": tmp_path / "parts", "steps": 120}, quiet=True)
    assert outputs(parts)[1:] == outputs(whole)[1:] and parts.summary["engine"] == "torch"
    reference = run(tmp_path / "torch", Brief, "torch")
    np.testing.assert_allclose(outputs(whole)[1][0], outputs(reference)[1][0], rtol=1e-3)
    assert omits((whole.folder / "train.log").read_text(), "discarded")


def test_the_summary_says_fused_only_if_every_update_was(tmp_path):
    for first, expected in (("fused", "fused"), ("torch", "torch")):
        run(folder := tmp_path / first, "dqn", first, {"steps": 40})
        train(None, {"resume": folder, "steps": 60, "agent.engine": "fused"}, quiet=True)
        assert json.loads((folder / "summary.json").read_text())["engine"] == expected
