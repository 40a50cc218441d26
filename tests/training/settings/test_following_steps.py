"""Schedules and the capacity follow the steps that a run starts with."""

from pathlib import Path

import pytest
import yaml
from helpers import IDLE, compose, omits, saved_settings

from relive.training.checkpoints.policy_file import BEST
from relive.training.experiments.groups import arrange
from relive.training.experiments.results import read_results
from relive.training.logs.progress import Progress
from relive.training.replay import memories
from relive.training.summary import _clearly_better

WALK = f"env=toy_envs:Walk {IDLE.replace('schedule_steps=100000', '')}"
LONG = f"{WALK} steps=1e6 eval.every=10 eval.stop_at=-1e9"
"""A run that plans a million steps, and ends after ten."""


def sizes(saved):
    return saved["schedule_steps"], saved["agent"]["epsilon_steps"], saved["memory"]["capacity"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("steps=1e4", (10_000, 2_000, 100_000)),
        ("steps=1", (1, 1, 100_000)),
        ("steps=1e6", (1_000_000, 200_000, 1_000_000)),
        ("steps=1e6 schedule_steps=500 memory.capacity=70", (500, 100, 70)),
        ("steps=1e6 agent.epsilon_steps=9", (1_000_000, 9, 1_000_000)),
    ],
)
def test_what_is_not_set_follows_the_steps(words, expected):
    assert sizes(compose({"env": "toy_envs:Walk"}, words.split()).model_dump()) == expected


def test_the_spelling_of_steps_makes_no_difference():
    groups = {"env": "toy_envs:Walk", "memory": "per"}
    assert repr(compose(groups, ["steps=1e6"])) == repr(compose(groups, ["steps=1000000"]))
    assert repr(compose(groups, ["steps='1e6'"])) == repr(compose(groups, ["steps=1000000"]))


@pytest.mark.parametrize("steps", ["many", "inf", "nan", "null", "0", "150000.5", "1e300"])
def test_bad_steps_are_named(relive, steps):
    assert relive.train(f"{WALK} steps={steps} --cfg job", code=2).startswith("error: steps=")


def test_a_longer_repeat_keeps_them_and_a_new_run_from_the_file_does_not(relive):
    assert omits(relive.train(f"{WALK} steps=10 out=run"), "goes beyond")
    for command in (f"{WALK} out=run", "config=run/config.yaml out=copy"):
        relive.train(f"{command} steps=10")
        longer = yaml.safe_load(relive.train(f"{command} steps=1e6 --cfg job"))
        assert sizes(longer) == (10, 2, 100_000) and longer["steps"] == 1e6
    new = yaml.safe_load(relive.train("config=run/config.yaml steps=1e6 --cfg job"))
    assert sizes(new) == (1_000_000, 200_000, 1_000_000)
    assert "goes beyond" in relive.train("resume=run steps=11")
    again = yaml.safe_load(relive.train("config=run/config.yaml --cfg job"))
    assert sizes(again) == sizes(saved_settings("run")) == (10, 2, 100_000)


@pytest.mark.parametrize("source", [WALK, "config=first/config.yaml"])
def test_a_longer_sweep_extends_its_runs(relive, source):
    relive.train(f"{WALK} steps=5 out=first")
    for words in ("seed=0 steps=10", "seed=0,1 steps=20"):
        relive.train(f"-m {source} {words} out=sweep")
    runs = [saved_settings(path) for path in Path("sweep").glob("*seed*")]
    assert [(run["steps"], run["schedule_steps"]) for run in runs] == [(20, 10)] * 2
    (panel,) = arrange(read_results(Path("sweep"))[0], None)
    assert [len(group.runs) for group in panel.groups.values()] == [2]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("\nsteps: 1000\n", "\nsteps: 1e6\n", "steps=1e6"),
        ("schedule_steps: 1000", "schedule_steps: 50", "schedule_steps=50"),
        ("\nseed: 0", "\nagent.lr_steps: 7\nseed: 0", "agent.lr_steps=7"),
        ("  stack: 2", "  stack: 3", "env.stack=3"),
    ],
)
def test_an_edit_of_a_copy_does_what_the_command_line_does(relive, old, new, words):
    command = f"{WALK} memory=per label=mine steps=1000 env.stack=2 --cfg job"
    Path("copy.yaml").write_text(relive.train(command).replace(old, new))
    assert relive.train("config=copy.yaml --cfg job") == relive.train(f"{command} {words}")


def test_the_capacity_fits_the_machine_and_stays_one_method(relive, monkeypatch):
    for seed, ram in enumerate((1e6, 1e8, 1e12)):
        monkeypatch.setattr(memories, "ram_limit", lambda ram=ram: (ram, "this machine"))
        output = relive.train(f"{LONG} seed={seed} out=runs/{seed}")
        assert ("too much of the RAM" in output) == (ram < 1e12)
    least, fitted, whole = (sizes(saved_settings(f"runs/{seed}"))[2] for seed in range(3))
    assert (least, whole) == (100_000, 1_000_000) and least < fitted < whole
    results, _ = read_results(Path("runs"))
    assert results[1].memory_bytes == pytest.approx(1e8 / 4, rel=0.1)
    (panel,) = arrange(results, None)
    assert [len(group.runs) for group in panel.groups.values()] == [3]

    monkeypatch.setattr(memories, "ram_limit", lambda: (1e6, "this machine"))
    for command in (f"{LONG} seed=1 out=runs/1", "resume=runs/1"):
        assert sizes(yaml.safe_load(relive.train(f"{command} --cfg job")))[2] == fitted
    assert f"room for {fitted:,}" in relive.train("resume=runs/1 steps=20 eval.stop_at=null")
    assert "room for 900,000" in relive.train(f"{LONG} memory.capacity=9e5")
    text = Path("runs/2/config.yaml").read_text()
    Path("edited.yaml").write_text(text.replace("capacity: 1000000", "capacity: 800000"))
    assert "room for 800,000" in relive.train("config=edited.yaml steps=2e6")


def test_only_a_clear_lead_of_the_best_policy_is_mentioned(relive):
    relive.train(f"{WALK} steps=5 out=run")
    best = read_results(Path("run"))[0][0].curves[""][-1]

    def is_mentioned(lowest, last, spread):
        progress = Progress(9, eval_steps=[1, 5, 9], eval_curve=[best - lowest, best, best - last])
        progress.eval_returns = [best - last - spread, best - last + spread]
        return _clearly_better(progress, Path("run")) is not None

    assert is_mentioned(100, 50, 10)
    assert not is_mentioned(100, 50, 20) and not is_mentioned(100, 5, 0)
    Path("run", BEST).unlink()
    assert not is_mentioned(100, 50, 10)
