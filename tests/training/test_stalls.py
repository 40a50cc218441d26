"""A slow or frozen environment never costs the run."""

import multiprocessing
import shutil
import sys
import time
from pathlib import Path

import psutil
import pytest
from helpers import SMALL, assert_same_run, curves, omits, summary

from relive.training import signals, train, trainer
from relive.training.cli.main import main
from relive.training.evaluation import rollouts
from relive.training.logs import console

pytestmark = pytest.mark.trains

FROZEN = f"env=frozen_envs:Frozen {SMALL} steps=100 env.kwargs.at=70"
WALK = f"env=toy_envs:Walk {SMALL}"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(signals, "GRACE", 0.2)


def steps_saved(run):
    return sorted(int(path.name[5:]) for path in Path(run).glob("checkpoints/step_*"))


def impatient_command(line):
    signals.GRACE = 0.2
    sys.exit(main("train", line.split()))


@pytest.fixture
def start(relive):
    """Runs the command in a process of its own."""
    context, started = multiprocessing.get_context("forkserver"), []
    context.set_forkserver_preload(["relive.training.cli.commands"])

    def start(line):
        started.append(context.Process(target=impatient_command, args=(line,)))
        started[-1].start()
        return started[-1]

    yield start
    for process in started:
        process.kill()


@pytest.mark.parametrize("how", ["sleep", "retry", "deadlock"])
def test_a_signal_in_a_frozen_step_saves_the_step_before(relive, start, how):
    command = f"{FROZEN} env.kwargs.how={how} env.kwargs.send=SIGTERM"
    relive.train(f"{command} out=calm")
    Path("trouble").touch()
    (process := start(f"{command} out=run")).join(120)
    assert process.exitcode == 143 and steps_saved("run") == [69]
    assert "saved at step 69" in Path("run/train.log").read_text()
    Path("trouble").unlink()
    relive.train("resume=run")
    assert_same_run("calm", "run")


@pytest.mark.parametrize("more", ["", "eval.share_env=true"])
def test_the_last_checkpoint_comes_before_the_last_evaluation(relive, more):
    command = f"{FROZEN} env.kwargs.how=sleep env.kwargs.send=SIGINT eval.episodes=9 {more}"
    command += " eval.every=60 steps=60"
    relive.train(f"{command} steps=90 out=calm")
    Path("trouble").touch()
    assert "saved at step 60" in relive.train(f"{command} out=run", code=130)
    Path("trouble").unlink()
    relive.train("resume=run")
    relive.train("resume=run steps=90")
    assert_same_run("calm", "run")
    assert summary("run")["eval_curve"] == summary("calm")["eval_curve"]
    assert curves("run")["eval/return"] == curves("calm")["eval/return"]


def test_a_callback_finds_the_last_checkpoint_there(relive):
    seen = []
    settings = {"steps": 9, "out": "run", "eval.episodes": 1}
    train("CartPole", settings, callback=lambda _: seen.extend(steps_saved("run")))
    relive.train("resume=run steps=12")
    assert seen == [9] and summary("run")["eval_steps"] == [9, 12]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(("method", "saved"), [("terminate", [69]), ("kill", [])])
def test_frozen_subprocesses_end_with_the_trainer(start, method, saved):
    Path("trouble").touch()
    process = start(f"{FROZEN} env.kwargs.how=hold_python subprocesses=true out=run")
    while not Path("frozen").exists():
        assert process.is_alive()
        time.sleep(0.01)
    getattr(process, method)()
    process.join(120)
    deadline = time.monotonic() + 60
    while any(is_running(int(pid)) for pid in Path("pids").read_text().split()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert steps_saved("run") == saved


def test_an_environments_fork_does_not_keep_a_killed_run_locked(relive, start):
    Path("trouble").touch()
    process = start(f"{FROZEN} env.kwargs.how=fork_and_die checkpoint.every=60 out=run")
    while process.is_alive():
        time.sleep(0.05)
    Path("trouble").unlink()
    fork = psutil.Process(int(Path("pids").read_text()))
    try:
        assert "Resuming at step 60" in relive.train("resume=run")
    finally:
        fork.kill()


def test_checkpoints_by_the_clock_change_nothing_and_only_the_newest_stays(relive):
    command = f"{WALK} steps=58 checkpoint.every=20 checkpoint.keep=2"
    relive.train(f"{command} out=calm")
    relive.train(f"{command} checkpoint.minutes=1e-9 out=run")
    assert steps_saved("calm") == [40, 58] and steps_saved("run") == [40, 57, 58]
    shutil.rmtree("run/checkpoints/step_000000058")
    Path("run/summary.json").unlink()
    assert "Resuming at step 57" in relive.train("resume=run")
    assert_same_run("calm", "run")


def test_slow_steps_and_evaluations_show_progress(relive, monkeypatch):
    for module, name in (
        (trainer, "PAUSE"),
        (rollouts, "PAUSE"),
        (console, "_PLAIN"),
    ):
        monkeypatch.setattr(module, f"{name}_SECONDS", 0)
    monkeypatch.setattr(console, "_LONGEST_SILENCE", 0)
    output = relive.train(f"{WALK} steps=20 eval.episodes=2 out=run")
    assert "3/20 steps" in output and "evaluating: episode 2/2, step 5" in output
    assert "1/3 episodes  step 5" in relive.evaluate("run=run episodes=3")


@pytest.mark.parametrize("word", ["eval.episodes=1e12", "updates_per_train=1e12"])
def test_work_that_would_take_years_is_named_at_once(relive, word):
    Path("trouble").touch()
    command = f"{WALK} env.kwargs.trouble=SIGINT env.kwargs.at=3 out=run"
    output = relive.train(f"{command} {word}", code=130)
    assert f"Warning: {word[:-4]}1000000000000" in output and "years" in output
    assert omits(relive.train(f"{command} out=usual", code=130), "Warning")
