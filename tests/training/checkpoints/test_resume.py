"""A run that stops and resumes equals one that never stopped."""

import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    ROOT,
    SMALL,
    assert_resumes,
    assert_same,
    assert_same_run,
    contents,
    curves,
    omits,
    summary,
    weights,
)

from relive.memory import Memory
from relive.training import load_policy
from relive.training.envs import episodes

WALK = f"env=toy_envs:Walk {SMALL}"
MEMORIES = ["vanilla", "ring", "per", "prioritized-forgetting"]


def test_3000_steps_and_a_resume_equal_6000(relive):
    """Episodes of 170 steps, so that it stops in the middle of one."""
    assert_resumes(relive, "env=Pendulum memory=per env.time_limit=170 eval.episodes=1", 3000, 6000)
    assert_same(Memory.load("whole").sample(99), Memory.load("parts").sample(99))
    assert summary("parts")["updates"] == 5000


@pytest.mark.parametrize(
    ("engine", "memory"), [*(("fused", x) for x in MEMORIES), ("torch", "prioritized-forgetting")]
)
@pytest.mark.parametrize("agent", ["dqn", "ddpg agent.noise=ou", "td3"])
def test_every_agent_engine_and_memory(relive, agent, engine, memory):
    command = (
        f"{WALK} env.kwargs.continuous={agent != 'dqn'} agent={agent} agent.engine={engine} "
        f"memory={memory} memory.capacity=60 n_step=3 num_envs=2 schedule_steps=100"
    )
    assert_resumes(relive, command, 101, 160)
    table = Memory.load("parts").table
    assert summary("parts")["engine"] == engine
    assert len(set(table.errors)) > 30 and table.replays.sum() > 0


@pytest.mark.parametrize(
    "options",
    [
        "memory/sampler=rank memory/retention=surprise",
        "memory/sampler=lap memory/retention=reservoir memory/storage=shared",
        "memory=per priorities.newcomer=error priorities.recompute=true reward_clip=1",
        "train_every=4 updates_per_train=3 agent.target_every=7 num_envs=3",
        "warmup=150 agent.dueling=true agent.epsilon_hold=20",
        "memory/sampler=test_memory_files:Sweep",
    ],
)
def test_other_options(relive, options):
    assert_resumes(relive, f"{WALK} memory.capacity=60 {options}", 101, 220)


def test_subprocesses_change_nothing(relive):
    relive.train(f"{WALK} num_envs=2 steps=200 out=local")
    relive.train(f"{WALK} num_envs=2 steps=100 out=apart")
    relive.train("resume=apart steps=200 subprocesses=true")
    assert_same_run("local", "apart")


@pytest.mark.parametrize(
    "env", ["toy_envs:Walk", "toy_envs:Sloppy", "toy_envs:OldReset env.time_limit=30"]
)
def test_evaluating_and_logging_do_not_disturb_training(relive, env):
    relive.train(f"env={env} {SMALL} steps=200 out=quiet")
    relive.train(f"env={env} {SMALL} steps=90 eval.every=20 log.every=7 out=busy")
    relive.train("resume=busy steps=200 checkpoint.every=30")
    assert_same_run("quiet", "busy")
    assert sorted(p.name for p in Path("busy/checkpoints").iterdir()) == [
        f"step_000000{step}" for step in (120, 150, 180, 200)
    ]


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2"])
def test_a_signal_saves_and_the_curves_are_unbroken(relive, name):
    command = f"{WALK} env.kwargs.trouble={name} env.kwargs.at=133 steps=300 log.every=50"
    command += " log.diagnostics_every=100 memory.capacity=60"
    relive.train(f"{command} out=whole")
    Path("trouble").touch()
    output = relive.train(f"{command} out=parts", code=128 + signal.Signals[name])
    assert "saved at step 133" in output and "resume=parts" in output
    Path("trouble").unlink()
    relive.train(f"{command} out=parts")
    assert_same_run("whole", "parts")
    ours, theirs = curves("parts"), curves("whole")
    del ours["speed/steps_per_second"], theirs["speed/steps_per_second"]
    assert ours == theirs


@pytest.mark.parametrize("options", ["", "num_envs=2 subprocesses=true"])
def test_an_environment_that_raises_keeps_its_traceback_and_loses_nothing(relive, options):
    command = f"{WALK} env.kwargs.trouble=raise env.kwargs.at=90 steps=300 {options}"
    relive.train(f"{command} subprocesses=false out=whole")
    Path("trouble").touch()
    with pytest.raises((ZeroDivisionError, RuntimeError), match="the simulator broke"):
        relive.train(f"{command} out=parts")
    Path("trouble").unlink()
    output = relive.train("resume=parts subprocesses=false")
    assert f"Resuming at step {178 if options else 89}" in output
    assert_same_run("whole", "parts")


@pytest.mark.parametrize("env", ["Unrepeatable", "Sloppy"])
def test_an_episode_that_cannot_be_replayed_is_closed(relive, env, monkeypatch):
    monkeypatch.setattr(episodes, "MAX_REPLAY_STEPS", 6)
    stop = 14 if env == "Sloppy" else 10
    relive.train(f"env=toy_envs:{env} {SMALL} num_envs=2 steps={stop} out=run")
    assert relive.train("resume=run steps=60").count("could not be restored") == 1
    data = Memory.load("run").dataset()
    assert data.truncated[stop - 2 : stop].all() and (data.next_ids[stop - 2 : stop] == -1).all()


def test_another_run_cannot_take_over_a_folder(relive):
    relive.train(f"{WALK} steps=60 out=run")
    before = contents("run")
    for change in ("agent.gamma=0.5", "memory=per", "seed=1", "env=CartPole", "memory.capacity=9"):
        for command in (f"resume=run steps=90 {change}", f"{WALK} steps=90 out=run {change}"):
            message = relive.train(command, code=2)
            assert change.partition("=")[0] in message and "load_buffer=run" in message
    assert "already finished" in relive.train(f"{WALK} steps=60 out=run")
    assert contents("run") == before


def test_a_moved_run_resumes_on_the_other_engine(relive):
    relive.train(f"{WALK} steps=90 out=whole")
    relive.train(f"{WALK} steps=80 out=old")
    Path("old").rename("new")
    relive.train("resume=new steps=90 agent.engine=torch threads=1 eval.episodes=2")
    assert summary("new")["engine"] == "torch"
    np.testing.assert_allclose(weights("new")["q.online"], weights("whole")["q.online"], atol=1e-5)


def test_a_checkpoint_copied_alone_is_whole(relive):
    relive.train(f"{WALK} steps=200 checkpoint.every=70 out=run")
    shutil.copytree("run/checkpoints/step_000000140", "alone")
    relive.train("resume=alone out=branch")
    relive.evaluate("run=alone episodes=2")
    assert_same_run("run", "branch")
    assert len(Memory.load("alone")) == 140


def test_repeating_any_command_with_its_out_continues_it(relive):
    relive.train(f"{WALK} steps=60")
    (checkpoint,) = Path("outputs").glob("*/checkpoints/*")
    for command in (f"{WALK} load_buffer=latest out=outputs/b", f"resume={checkpoint} out=c"):
        relive.train(f"{command} steps=70")
        assert "Resuming at step 70" in relive.train(f"{command} steps=80")


def test_a_run_whose_checkpoints_were_deleted_is_not_started_again(relive):
    relive.train(f"{WALK} steps=60 out=run")
    shutil.rmtree("run/checkpoints")
    before = contents("run")
    assert "are gone" in relive.train("resume=run steps=90", code=2)
    assert contents("run") == before


def test_an_environment_gets_the_same_arguments_every_time(relive):
    kwargs = "env.kwargs={visits:[0],limit:inf,costs:{1:5}}"
    assert_resumes(relive, f"env=toy_envs:Scribbler {kwargs} {SMALL}", 60, 70)


def test_a_moved_project_finds_its_modules(relive, monkeypatch):
    Path("old").mkdir()
    Path("old/moved_envs.py").write_text("from toy_envs import Walk")
    with monkeypatch.context() as patch:
        patch.chdir("old")
        relive.train(f"env=moved_envs:Walk {SMALL} steps=60 out=run")
    del sys.modules["moved_envs"]
    monkeypatch.chdir(Path("old").rename("new"))
    assert "Resuming at step 60" in relive.train("resume=run steps=70")


def test_an_environments_exit_or_file_error_saves_the_run(relive):
    Path("trouble").touch()
    command = f"{WALK} env.kwargs.at=90 steps=300 env.kwargs.trouble"
    assert "step 89 is intact" in relive.train(f"{command}=exit out=a", code=1)
    with pytest.raises(NotADirectoryError, match="step 89 is intact"):
        relive.train(f"{command}=file out=b")


def test_config_saved_on_windows_resumes_and_an_edit_is_named(relive):
    relive.train(f"{WALK} steps=60 out=run")
    config = Path("run/config.yaml")
    text = config.read_text().replace("\nsteps: 60", "\nsteps: 1e2")
    config.write_text(text, encoding="utf-8-sig", newline="\r\n")
    relive.train("resume=run")
    assert summary("run")["steps"] == 100
    config.write_text(text.replace("seed: 0", "seed: 5"))
    assert "seed (0 to 5)" in relive.train("resume=run steps=200", code=2)


def test_format_1_still_opens_and_resumes(relive):
    """The fixture must never be made again: it stands for users' runs."""
    shutil.copytree(ROOT / "tests" / "fixtures" / "format1", "run")
    data = Memory.load("run").dataset()
    assert len(data.ids) == 40 and data.reward.sum() == 40
    assert data.obs[0].tolist() == pytest.approx(
        [0.04376912, 0.95377409, -0.01513791, -1.43379927], abs=1e-7
    )
    assert load_policy("run")([0, 0, 0.1, 0]) in (0, 1)
    output = relive.train("resume=run steps=100")
    assert "Resuming at step 70" in output and omits(output, "could not be restored")
    assert summary("run")["updates"] == 80


def test_format_1_with_several_memories_still_opens_and_resumes(relive):
    shutil.copytree(ROOT / "tests" / "fixtures" / "format1_banks", "run")
    sizes = [len(Memory.load("run", name)) for name in ("earth", "mars", "moon", "model", "loaded")]
    assert sizes == [15, 15, 10, 8, 12]
    output = relive.train("resume=run steps=60")
    assert "Resuming at step 40" in output and omits(output, "could not be restored")
    assert len(Memory.load("run", "moon")) == 30
