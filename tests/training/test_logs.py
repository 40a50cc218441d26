"""Scores in the log, `log.hook`, a part's own curves, and the version."""

import importlib.util
import random
import subprocess
import sys
import types
from pathlib import Path

import pytest
from helpers import CHILD_ENV, IDLE, ROOT, assert_same_run, curves, python_blocks, summary

from relive.common import VERSION
from relive.memory import Fifo, Uniform
from relive.training import UsageError, train
from relive.training.logs.console import format_score

RUN = f"env=toy_envs:Walk {IDLE} steps=60 log.every=20 log.diagnostics_every=30 eval.every=30"
CALLS = []


def remember(step, values):
    CALLS.append((step, values))
    random.random()


def fail(step, values):
    raise ConnectionError("no server")


class PerRun:
    def __init__(self, folder, settings):
        CALLS.append((folder.name[-5:], settings["seed"]))

    def __call__(self, step, values):
        pass

    def close(self):
        CALLS.append("closed")


class Counting(Uniform):
    def curves(self):
        return {"held": self.table.size}


class Constant(Fifo):
    def curves(self):
        return {"held": -1}


@pytest.fixture(autouse=True)
def no_calls():
    CALLS.clear()


@pytest.mark.parametrize(
    ("score", "text"),
    [(49994.0, "49994"), (-1234567.8, "-1234568"), (0.95512345, "0.955123"), (1e30, "1e+30")],
)
def test_a_score_keeps_its_digits(score, text):
    assert format_score(score) == text


def test_the_hook_gets_each_steps_curves_once_and_the_log_each_score(relive):
    parts = "memory/sampler=test_logs:Counting memory/retention=test_logs:Constant"
    output = relive.train(f"{RUN} {parts} log.hook=test_logs:remember out=run")
    assert [step for step, _ in CALLS] == [20, 30, 40, 60]
    written = curves("run")
    del written["memory/td_error"], written["_hparams_/session_start_info"]
    assert {tag for _, values in CALLS for tag in values} == written.keys()
    for tag, points in written.items():
        given = {step: values[tag] for step, values in CALLS if tag in values}
        assert given == pytest.approx(dict(points))
    assert written["memory/sampler/held"] == [(30, 30), (60, 60)]
    assert written["memory/retention/held"] == [(30, -1), (60, -1)]

    log = Path("run/train.log").read_text()
    for step, score in zip((30, 60), summary("run")["eval_curve"], strict=True):
        assert all(f"Step {step}: score {format_score(score)}" in text for text in (output, log))
    assert relive.train("--version") == relive.evaluate("--version") == f"relive {VERSION}\n"
    assert summary("run")["version"] == VERSION and f"relive {VERSION}" in log


def test_a_class_is_made_and_closed_for_each_run_of_a_sweep(relive):
    relive.train(f"-m {RUN} steps=5 seed=0,1 log.hook=test_logs:PerRun")
    assert CALLS == [("seed0", 0), "closed", ("seed1", 1), "closed"]


def test_a_hook_that_fails_loses_nothing(relive):
    with pytest.raises(ConnectionError, match="no server") as caught:
        relive.train(f"{RUN} log.hook=test_logs:fail out=run")
    assert "step 20 is intact" in caught.value.__notes__[0]
    relive.train("resume=run log.hook=null")
    relive.train(f"{RUN} out=calm")
    assert_same_run("run", "calm")


@pytest.mark.parametrize(
    "hook", ["remember", "nowhere:f", "test_logs:f", "test_logs:RUN", "os:getcwd"]
)
def test_a_bad_hook_is_refused_before_anything_is_written(relive, hook):
    assert "log.hook" in relive.train(f"{RUN} log.hook={hook} out=run", code=2)
    assert not Path("run").exists()


def test_python_passes_a_function_and_a_strangers_hook_needs_trust(relive, monkeypatch):
    settings = {"steps": 5, "agent.engine": "torch", "eval.episodes": 1, "out": "run"}
    with pytest.raises(UsageError, match="top level"):
        train("toy_envs:Walk", settings | {"log.hook": lambda step, values: None})
    train("CartPole", settings | {"log": {"hook": remember}}, quiet=True)
    assert [step for step, _ in CALLS] == [5]
    monkeypatch.setenv("XDG_DATA_HOME", str(Path("another user").absolute()))
    assert "log.hook: test_logs:remember" in relive.train("resume=run steps=9", code=2)
    assert "Mean" in relive.evaluate("run=run episodes=1")


def test_beside_wandb_the_library_begins_the_event_file(relive, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", types.ModuleType("wandb"))
    relive.train(f"{RUN} steps=20 out=run")
    relive.train("resume=run steps=40")
    assert sorted(step for step, _ in curves("run")["memory/size"]) == [20, 40]


@pytest.mark.parametrize("tracker", ["WandB", "MLflow"])
def test_the_manuals_trackers_log_offline(relive, tracker):
    if importlib.util.find_spec(tracker.lower()) is None:
        pytest.skip(f"{tracker.lower()} is not installed")
    Path("trackers.py").write_text(python_blocks("docs/diagnostics.md")[0])
    offline = {
        "HOME": str(Path.cwd()), "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false",
        "MLFLOW_TRACKING_URI": Path("mlruns").absolute().as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true", "MLFLOW_DISABLE_TELEMETRY": "true",
    }  # fmt: skip
    for words in (f"{RUN} log.hook=trackers:{tracker} out=run", "resume=run steps=90"):
        command = [sys.executable, ROOT / "train.py", *words.split()]
        subprocess.run(command, env=CHILD_ENV | offline, check=True)
    if tracker == "MLflow":
        (file,) = Path("mlruns").glob("*/*/metrics/eval/return")
        points = [float(line.split()[1]) for line in file.read_text().splitlines()]
        assert points == summary("run")["eval_curve"]
    else:
        files = [*Path("wandb").glob("offline-run-*/*.wandb")]
        assert len(files) == 2 and len({file.name for file in files}) == 1
        assert all(b"eval/return" in file.read_bytes() for file in files)
