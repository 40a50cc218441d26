"""`config=`, Hydra's habits, and the user's own modules."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from helpers import CHILD_ENV, IDLE, ROOT, SMALL, assert_same_run, saved_settings, summary

WORDS = "env=Pendulum +env.kwargs.g=5 agent=td3 agent.lr=3e-4 memory=per memory/sampler=rank"
NESTED = """\
env: {name: Pendulum, kwargs: {g: 5}}
agent: {name: td3, lr: 3e-4}
memory: {name: per, sampler: rank}
"""


def shown(relive, line):
    return yaml.safe_load(relive.train(f"{line} --cfg job"))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (NESTED, "utf-8"),
        (NESTED + "# é\n", "utf-16"),
        (NESTED.replace("\n", "\r\n"), "utf-8-sig"),
        (NESTED.replace("name: Pendulum", "id: Pendulum-v1").replace("rank", "{name: rank}"), None),
        (
            "defaults: [{override /agent: td3}, {memory: per}, {memory/sampler: rank}, _self_]\n"
            "env: Pendulum\nenv.kwargs.g: 5\nagent: {lr: 0.0003}",
            None,
        ),
    ],
)
def test_a_file_means_what_the_command_line_does(relive, text, encoding):
    Path("my.yaml").write_bytes(text.encode(encoding or "ascii"))
    assert shown(relive, "config=my.yaml") == shown(relive, WORDS)
    more = "agent.lr=0.1 agent=ddpg"
    assert shown(relive, f"{more} config=my.yaml") == shown(relive, f"{WORDS} {more}")
    assert shown(relive, "--config-dir . --config-name=my") == shown(relive, WORDS)
    assert [path.name for path in Path().iterdir()] == ["my.yaml"]


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        ("", "", "holds no settings"),
        ("env=CartPole", "", "key: value"),
        ("env: CartPole\nseed: 1\nseed: 2", "", "duplicate key"),
        ("env: CartPole\n\tseed: 1", "", "line 2"),
        ("env: CartPole\nagent: {gama: 1}", "", "Did you mean gamma"),
        ("env: [CartPole, Acrobot]", "", "one value"),
        ("env: CartPole\ndefaults: [base]", "", "only make choices"),
        ("env: CartPole\nhydra: {job: {chdir: true}}", "", "hydra.job.chdir would have no effect"),
        ("choices: {}", "", "is missing"),
        ("env: CartPole", "config=typo.yaml", "No such file"),
        ("env: CartPole", "-m hydra.sweep.subdir=x", "no effect"),
        ("env: CartPole", "-m hydra.sweeper.max_batch_size=2", "no effect"),
        ("env: CartPole", "out=a hydra.run.dir=b", "give just one"),
        ("env: CartPole", "out=${hydra.job.num}", "not available"),
        ("env: CartPole", "--cfg hydra", "invalid choice"),
        ("env: CartPole", "-cn my", "give just one"),
        ("env: CartPole", "--info", "key=value"),
    ],
)
def test_a_mistake_is_named(relive, text, words, message):
    Path("my.yaml").write_text(text)
    assert message in relive.train(f"config=my.yaml {words}", code=2)
    assert [path.name for path in Path().iterdir()] == ["my.yaml"]


def test_a_runs_own_file_repeats_it_and_can_be_varied(relive):
    command = f"{WORDS} {SMALL} steps=70 seed=4"
    relive.train(f"{command} out=first")
    relive.train("config=first/config.yaml out=second")
    assert_same_run("first", "second")
    assert saved_settings("first") == saved_settings("second")
    assert "already finished" in relive.train("config=first/config.yaml out=second")
    for more in ("schedule_steps=9", "agent=ddpg agent.lr=0.1", "memory/sampler=lap"):
        assert shown(relive, f"config=first/config.yaml {more}") == shown(
            relive, f"{command} {more}"
        )
    relive.train("-m config=first/config.yaml seed=4,5 memory/retention=fifo,reward out=sweep")
    assert_same_run("first", next(Path("sweep").glob("*fifo*seed4")))


def test_hydras_folders_mean_out(relive):
    Path("a.yaml").write_text(
        "env: CartPole\nsteps: 10\nhydra: {sweep: {dir: many}, run: {dir: x}}"
    )
    Path("b.yaml").write_text(Path("a.yaml").read_text() + "\nn_step: 2")
    relive.train(f"config=a.yaml {IDLE} seed=3 hydra.run.dir=runs/${{agent}}_${{seed}}")
    assert summary("runs/dqn_3")["steps"] == 10
    relive.train(f"-m config=a.yaml,b.yaml {IDLE}")
    assert sorted(saved_settings(run)["n_step"] for run in Path("many").glob("Cart*")) == [2, 3]
    by_seed = f"-m config=a.yaml {IDLE} seed=1,2 hydra.sweep.dir=by/${{seed}}"
    relive.train(by_seed)
    assert [saved_settings(*Path("by", n).glob("Cart*"))["seed"] for n in "12"] == [1, 2]
    assert "of which 0" in relive.train(by_seed)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ([ROOT / "train.py"], "subprocesses=true"),
        (
            ["-Pc", "from relive.training.cli.main import train; train()"],  # relive-train
            "-m hydra/launcher=joblib hydra.launcher.n_jobs=2",
        ),
    ],
)
def test_modules_named_like_ours_are_the_users(relive, program, words):
    Path("agents").mkdir()
    for name in ("configs", "common", "training", "agents/mine"):
        Path(f"{name}.py").write_text("SIZE = 1")
    Path("memory.py").write_text(
        "import agents.mine, common, configs, training\nfrom toy_envs import Walk\n"
        "assert agents.mine.SIZE == common.SIZE == configs.SIZE == training.SIZE"
    )
    line = f"env=memory:Walk {IDLE} steps=10 out=out {words}".split()
    done = subprocess.run([sys.executable, *program, *line], env=CHILD_ENV, capture_output=True)
    assert done.returncode == 0, os.fsdecode(done.stdout + done.stderr)
    assert len(list(Path("out").rglob("summary.json"))) == 1
