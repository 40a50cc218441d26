"""Kills, full disks, damaged files, and other processes in the same folder."""

import errno
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import crash_drill
import pytest
from helpers import CHILD_ENV, ROOT, SMALL, assert_same_run, contents, curves, flip_byte, omits

from relive.common.checkpoints import list_checkpoints
from relive.memory import Memory
from relive.training import load_policy
from relive.training.cli.main import main

RUN = f"env=CartPole {SMALL} memory=per memory.capacity=150 checkpoint.every=100 log.every=50"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Runs of 200 and 300 steps, which tests compare with or copy."""
    folder = tmp_path_factory.mktemp("finished")
    for steps in (200, 300):
        assert main("train", [*RUN.split(), f"steps={steps}", f"out={folder / str(steps)}"]) == 0
    return folder


@pytest.fixture
def run(relive, finished):
    shutil.copytree(finished / "200", "run")


@pytest.fixture
def calm(relive, finished):
    Path("calm").symlink_to(finished / "300")


def assert_one_curve(folder, other):
    ours = curves(folder)
    for tag, points in curves(other).items():
        assert [step for step, _ in ours[tag]] == [step for step, _ in points]


def test_kills_cost_nothing(relive):
    relive.train(f"{RUN} steps=5000 out=calm")
    arguments = f"{RUN} steps=5000".split()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["relive.training.cli.commands"])  # Saves seconds a start.
    killed, _ = crash_drill.drill(arguments, Path("rough").absolute(), 4, random.Random(0), context)
    assert killed > 0
    assert crash_drill.final_bits(Path("calm")) == crash_drill.final_bits(Path("rough"))
    assert_one_curve("rough", "calm")


@pytest.mark.parametrize("allowed", [3, 7, 22, 29, 35, 41, 45, 49])
def test_a_full_disk_costs_only_the_steps_since_the_last_checkpoint(
    relive, calm, monkeypatch, allowed
):
    budget = iter(range(allowed))

    def fsync(_):
        if next(budget, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        message = relive.train(f"{RUN} steps=300 out=full", code=1)
    assert "No space left" in message and "resume=full" in message
    assert not list(Path("full").rglob("*.partial"))
    saved = list_checkpoints(Path("full"))
    assert ("starts again" in relive.train("resume=full")) == (not saved)
    assert_same_run("calm", "full")
    assert_one_curve("full", "calm")


HARMS = {
    "flip": flip_byte,
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-3]),
    "remove": Path.unlink,
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize(
    "file",
    ["manifest.json", "agent.*", "policy.*", "epi*.bin", "memory/manifest.json", "memory/storage*"],
)
def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(relive, calm, run, file, harm):
    victim = next(Path("run/checkpoints/step_000000200").glob(file))
    HARMS[harm](victim)
    output = relive.train("resume=run steps=300")
    assert str(victim) in output and "Resuming at step 100" in output
    assert Path("run/checkpoints/damaged_step_000000200").is_dir()
    assert_same_run("calm", "run")
    assert_one_curve("run", "calm")


def test_with_no_whole_checkpoint_nothing_is_deleted_and_the_policy_still_plays(relive, run):
    for checkpoint in list_checkpoints(Path("run")):
        flip_byte(next(checkpoint.glob("memory/storage*")))
    before = contents("run")
    assert "no checkpoint of run is whole" in relive.train("resume=run steps=300", code=1)
    assert omits(relive.evaluate("run=run episodes=2"), "no checkpoint of")
    assert "is whole" in relive.train(f"{RUN} load_buffer=run out=new", code=1)
    assert before.items() <= contents("run").items() and not Path("new").exists()


def test_a_flipped_weight_is_noticed_by_readers_too(run):
    flip_byte(Path("run/checkpoints/step_000000200/policy.safetensors"), where=1)
    with pytest.warns(UserWarning, match="step_000000200 is damaged"):
        assert load_policy("run").step == 100


def test_a_newer_format_is_not_taken_for_damage(relive, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr("relive.common.state.FORMAT_VERSION", 4)
        relive.train(f"{RUN} steps=200 out=run")
    before = contents("run")
    assert "upgrade Relive" in relive.train("resume=run steps=300", code=2)
    assert contents("run") == before


@pytest.mark.parametrize(
    ("options", "words", "saved"),
    [
        ("env.kwargs.trouble=nan_obs", "step 130, from the environment, the observation", 129),
        ("env.kwargs.trouble=inf_reward", "step 130, the environment's reward is inf", 129),
        ("env.kwargs.trouble=none warmup=110 agent.lr=1e30 agent.loss=mse", "loss/q is", 100),
    ],
)
def test_nan_stops_the_run_with_a_sound_checkpoint(relive, options, words, saved):
    Path("trouble").touch()
    command = f"env=toy_envs:Walk {SMALL} env.kwargs.at=130 checkpoint.every=100 steps=300 out=run"
    assert words in relive.train(f"{command} {options}", code=1)
    assert list_checkpoints(Path("run"))[0].name == f"step_{saved:09d}"


def test_one_writer_and_many_readers(relive):
    command = f"{RUN} steps=1e7 checkpoint.keep=1 out=live".split()
    with subprocess.Popen(
        [sys.executable, ROOT / "train.py", *command], env=CHILD_ENV, stdout=subprocess.DEVNULL
    ) as writer:
        deadline = threading.Timer(200, writer.kill)
        deadline.start()
        try:
            output = relive.train(f"{RUN} steps=9 load_buffer=live load_buffer_timeout=150 out=b")
            assert "Waiting up to 150 s" in output and "Kept 1" in output
            assert "another process" in relive.train("resume=live", code=2)
            assert "another process" in relive.train(command, code=2)
            steps = set()
            while len(steps) < 8 and writer.poll() is None:
                assert len(Memory.load("live")) >= 100
                steps.add(load_policy("live").step)
            relive.evaluate("run=live episodes=1")
            assert writer.poll() is None
        finally:
            deadline.cancel()
            writer.kill()
    relive.train(f"resume=live steps={load_policy('live').step + 10}")
