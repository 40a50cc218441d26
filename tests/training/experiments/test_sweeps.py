"""`train.py -m`."""

import errno
import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import submitit
from helpers import CHILD_ENV, IDLE, ROOT, SMALL, assert_same_run, contents, omits, summary

from relive.training import UsageError
from relive.training.checkpoints import run_folder
from relive.training.experiments import cluster
from relive.training.experiments.grid import expand

WALK = f"env=toy_envs:Walk {SMALL}"


def runs(sweep):
    return sorted(path.parent for path in Path(sweep).glob("*/config.yaml"))


def test_folders_are_named_from_settings_whatever_else_is_in_the_sweep():
    names = expand(["env=pendulum", "memory=per,prioritized", "memory.capacity=5e3,1e5", "seed=2"])
    assert [*names] == ["Pendulum_ddpg_per_memory.capacity=5000_seed2", "Pendulum_ddpg_per_seed2"]
    wider = ["seed=range(3)", "memory.capacity=5000", "memory=glob(p*)", "env=Pendulum", "steps=9"]
    assert next(iter(names)) in expand(wider)
    assert [*expand(["env=CartPole", "agent.hidden=[8,8],[9]", "memory/sampler=rank"])] == [
        f"CartPole_dqn_vanilla_sampler=rank_agent.hidden={sizes}_seed0" for sizes in ("8x8", "9")
    ]
    odd = expand(["env=CartPole", "agent=dqn", "+env.kwargs.x='a/b','a b',[1]", "steps=5,6"])
    assert len(odd) == 6 and not any("/" in name for name in odd)


def test_a_sweep_equals_its_runs_and_repeating_it_skips_or_extends_them(relive):
    command = ["-m", *WALK.split(), "memory=vanilla,per", "seed=range(2)", "out=é, ${a} 'b'"]
    relive.train([*command, "steps=70"])
    folders, before = runs("é, ${a} 'b'"), contents(".")
    assert len(folders) == 4
    assert "0 are still to finish" in relive.train([*command, "steps=70"])
    assert contents(".") == before
    relive.train([*command, "steps=100"])
    assert [path.name for path in Path().iterdir()] == ["é, ${a} 'b'"]
    relive.train(f"{WALK} memory=per seed=1 steps=100 out=alone")
    assert_same_run("alone", folders[1])


def test_a_signal_stops_the_whole_sweep_and_the_printed_command_goes_on(relive):
    command = f"-m {WALK} env.kwargs.trouble=SIGINT env.kwargs.at=77 steps=100 seed=0,1,2"
    Path("trouble").touch()
    output = relive.train(command, code=130)
    sweep = output.split("out=")[-1].strip()
    message = relive.evaluate(f"run={sweep}", code=2)
    assert "saved at step 77 of 100" in message and message.count("not started") == 2
    assert "is a sweep" in relive.train(f"resume={sweep}", code=2)
    Path("trouble").unlink()
    relive.train(f"{command} out={sweep}")
    relive.train(f"{command} out=calm")
    for ours, theirs in zip(runs(sweep), runs("calm"), strict=True):
        assert_same_run(ours, theirs)


def test_a_failed_run_is_listed_and_the_others_go_on(relive, no_figures):
    Path("trouble").touch()
    command = f"-m {WALK} env.kwargs.trouble=raise,nan_obs,none env.kwargs.at=60 steps=70 out=sweep"
    assert "2 of the 3 runs did not finish" in relive.train(command, code=1)
    report = relive.evaluate("run=sweep")
    assert "failed: ZeroDivisionError" in report and "contains nan" in report
    Path("trouble").unlink()
    relive.train(command)
    assert omits(relive.evaluate("run=sweep"), "Left out")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("memory=per,pre", "memory=pre is unknown"),
        ("agent=dqn,ddpg", "agent=ddpg cannot take"),
        ("memory=per memory.sampler.beta=0.5,2", "beta must be"),
        ("seed=range(1e9)", "at most 10,000"),
        ("seed=range(0)", "no values"),
        ("agent.lr=interval(0,1)", "add search.trials"),
        ("hydra/launcher=jobib", "joblib"),
        ("hydra/launcher=joblib hydra.launcher.jobs=2", "hydra.launcher.jobs"),
        ("hydra/launcher=joblib hydra.launcher.n_jobs=0", "would run nothing"),
        ("hydra/launcher=joblib hydra.launcher.backend=threading", "would have no effect"),
        ("load_buffer=null,typo.npz", "does not exist"),
        ("resume=latest", "repeat its command"),
    ],
)
def test_a_mistake_in_any_run_is_found_before_the_first_starts(relive, words, message):
    assert message in relive.train(f"-m env=CartPole {words}", code=2)
    assert not list(Path().iterdir())


def launch(*words):
    command = [sys.executable, ROOT / "train.py", "-m", *" ".join(words).split()]
    return subprocess.Popen(command, env=CHILD_ENV, stdout=subprocess.PIPE, text=True)


def wait_for(pattern, count, process):
    while len(list(Path().glob(pattern))) < count:
        assert process.poll() is None
        time.sleep(0.01)


def test_killing_a_parallel_sweep_saves_each_worker_and_starts_no_more(relive):
    command = f"{WALK} seed=range(9) out=sweep hydra/launcher=joblib hydra.launcher.n_jobs=2"
    process = launch(command, "steps=1e6 checkpoint.every=0")
    wait_for("sweep/*/events*", 2, process)
    process.terminate()
    assert process.communicate()[0].count("saved  ") == 2 and process.returncode == 143
    saved = [int(path.name[5:]) for path in Path().glob("sweep/*/checkpoints/step_*")]
    assert len(saved) == len(list(Path().glob("sweep/*/train.log"))) == 2


def test_a_job_that_runs_out_of_time_saves_and_is_requeued(relive):
    """submitit's local executor treats its warning signal as Slurm's does."""
    command = f"{WALK} env.kwargs.trouble=SIGUSR2 env.kwargs.at=150 steps=200 seed=0"
    relive.train(f"{command} out=calm")
    Path("trouble").touch()
    process = launch(command, "out=sweep hydra/launcher=submitit_local")
    process.communicate()
    (run,) = runs("sweep")
    assert process.returncode == 0 and summary(run)["steps"] == 200
    assert "Resuming at step 150" in (run / "train.log").read_text()
    assert_same_run("calm", run)


def test_a_killed_worker_fails_only_its_own_run(relive, no_figures):
    Path("trouble").touch()
    command = f"-m {WALK} env.kwargs.trouble=SIGKILL,a,b,c env.kwargs.at=70 steps=80 out=sweep"
    pool = "hydra/launcher=joblib hydra.launcher.n_jobs=2"
    assert "1 of the 4 runs did not finish" in relive.train(f"{command} {pool}", code=1)
    assert "failed: its process was killed" in relive.evaluate("run=sweep")


def test_a_sweep_too_large_for_one_array_is_split(relive, monkeypatch):
    arrays = []

    def submit(executor, jobs):
        arrays.append((len(jobs), executor.parameters["array_parallelism"]))
        return [submitit.DebugExecutor("debug").submit(job.function) for job in jobs]

    monkeypatch.setattr(cluster, "MAX_ARRAY", 2)
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(submitit.SlurmExecutor, "_internal_process_submissions", submit)
    slurm = "hydra/launcher=slurm hydra.launcher.array_parallelism=6"
    relive.train(f"-m {WALK} steps=5 agent.engine=torch seed=range(5) {slurm} out=sweep")
    assert arrays == [(1, 2), (2, 2), (2, 2)] and len([*Path().glob("*/*/summary.json")]) == 5


def test_a_suspended_job_is_waited_for(relive, monkeypatch):
    states = ["RUNNING", "SUSPENDED", "REQUEUE_HOLD", "RUNNING", "CANCELLED by 7"]
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(cluster.SlurmInfoWatcher, "get_state", lambda *_, **__: states[0])
    monkeypatch.setattr(cluster.time, "sleep", lambda _: states.pop(0))
    monkeypatch.setattr(submitit.SlurmJob, "exception", lambda _: RuntimeError())
    monkeypatch.setattr(
        submitit.SlurmExecutor,
        "_internal_process_submissions",
        lambda executor, jobs: [submitit.SlurmJob(executor.folder, "1")],
    )
    relive.train(f"-m {WALK} steps=5 hydra/launcher=slurm out=sweep", code=1)
    assert "ended as CANCELLED" in run_folder.read_failure(*runs("sweep"))


def test_without_flock_a_live_run_holds_its_folder_and_a_killed_one_loses_it(tmp_path, monkeypatch):
    def no_flock(*_):
        raise OSError(errno.ENOSYS, "not implemented")

    monkeypatch.setattr("fcntl.flock", no_flock)
    monkeypatch.setattr(run_folder, "_LEASE_SECONDS", 1)
    lease = tmp_path / run_folder.LEASE
    with run_folder.claim(tmp_path):
        left_behind = lease.read_text().replace(socket.gethostname(), "another-node")
        with pytest.raises(UsageError, match="another process"), run_folder.claim(tmp_path):
            pass
    assert "another-node" in left_behind
    lease.write_text(left_behind)
    with run_folder.claim(tmp_path):
        assert "another-node" not in lease.read_text()


def test_runs_from_before_and_after_an_edit_of_the_users_code_are_not_pooled(relive, no_figures):
    def train_with(helper, words):
        Path("edited_helper.py").write_text(helper)
        relive.train(f"-m env=edited_env:Walk {IDLE} {words} out=sweep")
        del sys.modules["edited_env"], sys.modules["edited_helper"]

    Path("edited_env.py").write_text("from edited_helper import PAY\nfrom toy_envs import Walk")
    train_with("PAY = 1", "seed=0,1 steps=5")
    train_with("PAY = 1  # A comment changes nothing.", "seed=2 steps=9")
    train_with("PAY = 1", "seed=0 steps=9")
    train_with("PAY = 22", "seed=1,3,4 steps=9")
    relive.evaluate("run=sweep")
    groups = json.loads(Path("sweep/comparison.json").read_text())["groups"]
    assert sorted(group["seeds"] for group in groups) == [[0, 2], [1], [3, 4]]
    assert all(group["label"].startswith("code=") for group in groups)
