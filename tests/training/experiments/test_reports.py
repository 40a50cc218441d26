"""Comparisons, the description of a buffer, and the diagnostics."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import IDLE, SMALL, compose, counting_memory, curves

from relive.memory import Proportional, Rank
from relive.training.experiments.estimates import area, iqm, probability_of_improvement, verdict
from relive.training.replay.diagnostics import effective_share


def invent(name, curve, seed=0, env="CartPole", memory="vanilla", *overrides):
    """A finished run of 400 steps that scored `curve`."""
    folder = Path("sweep", name)
    folder.mkdir(parents=True)
    groups = {"env": env, "agent": "dqn", "memory": memory}
    settings = compose(groups, [f"seed={seed}", "steps=400", *overrides])
    (folder / "config.yaml").write_text(yaml.safe_dump(settings.model_dump(), sort_keys=False))
    summary = {"steps": 400, "eval_steps": [100, 400], "eval_curve": curve, "domain_curves": {}}
    summary["engine"] = "fused"
    times = {"train_seconds": 2, "eval_seconds": 1, "checkpoint_seconds": 0, "memory_bytes": 5}
    (folder / "summary.json").write_text(json.dumps(summary | times))


def groups():
    found = json.loads(Path("sweep/comparison.json").read_text())["groups"]
    return {(group["panel"], group["label"]): group for group in found}


def test_the_estimates_match_their_definitions():
    assert iqm(np.array([-1000, 1, 2, 3, 4, 5, 6, 99.0])).value == 3.5
    assert iqm(np.array([7.0])) == (7, None, None)
    assert iqm(np.full(5, 7.0)) == (7, 7, 7)
    assert probability_of_improvement(
        np.array([1, 3.0]), np.array([1, 2, 2.0])
    ).value == pytest.approx(3.5 / 6)
    assert area(np.array([100, 400]), np.array([8, 0])) == 2
    assert effective_share(np.array([1, 1, 0, 0.0])) == 0.5


def test_equal_groups_are_rarely_told_apart_and_few_seeds_never():
    rng = np.random.default_rng(0)
    assert sum(verdict(*rng.normal(size=(2, 10))) != "unclear" for _ in range(100)) <= 8
    assert verdict(np.arange(3.0) + 99, np.arange(3.0)) == "unclear"
    assert verdict(np.arange(4.0) + 99, np.arange(4.0)) == "better"
    assert verdict(np.full(9, 500.0), np.full(9, 500.0)) == "unclear"


def test_each_memory_is_held_against_vanilla_on_its_own_task_and_capacity(relive):
    for seed in range(5):
        for memory, gain in (("per", 10), ("ring", 0), ("vanilla", 0)):
            for size in (50, 900):
                curve = [seed, size + seed + gain]
                invent(
                    f"{memory}{size}-{seed}",
                    curve,
                    seed,
                    "CartPole",
                    memory,
                    f"memory.capacity={size}",
                )
        invent(f"other{seed}", [0, 0], seed, "Pendulum")
    output = relive.evaluate("run=sweep target=60")
    assert output.count("memory=per ends higher than memory=vanilla, and is higher on the way") == 2
    assert output.count("cannot tell memory=ring and memory=vanilla apart") == 2
    found = groups()
    per = found["CartPole memory.capacity=50", "memory=per"]
    assert len(found) == 7 and per["seeds"] == [0, 1, 2, 3, 4] and per["seconds"] == 3
    assert per["final"]["iqm"]["value"] == 62 and per["area"]["iqm"]["value"] == 47
    assert 60 <= per["final"]["iqm"]["low"] < 62 and per["final"]["beats_baseline"]["value"] == 1
    assert per["steps_to_target"] == 400
    assert found["CartPole memory.capacity=50", "memory=ring"]["steps_to_target"] is None
    assert (
        Path("sweep/comparison.pdf").stat().st_size and Path("sweep/comparison.png").stat().st_size
    )
    assert "memory=ring ends lower than memory=per" in relive.evaluate("run=sweep baseline=per")
    assert "memory=ring" in relive.evaluate("run=sweep baseline=best", code=2)
    assert "to score a policy" in relive.evaluate("run=sweep episodes=3", code=2)


def test_a_label_hides_no_difference_and_repeats_no_preset(relive, no_figures):
    invent("a", [0, 0])
    invent("b", [0, 0], 0, "CartPole", "per", "agent.lr=0.5", "schedule_steps=7")
    relive.evaluate("run=sweep")
    assert [label for _, label in groups()] == [
        "memory=vanilla schedule_steps=50000 agent.lr=0.003",
        "memory=per schedule_steps=7 agent.lr=0.5",
    ]


@pytest.mark.parametrize(
    ("sweep", "baseline"),
    [
        ("model=dyna,none", "model=none"),
        ("agent=td3,ddpg", "agent=ddpg"),
        ("memory=per,prioritized-forgetting,ring", "memory=ring"),
        ("agent.gamma=0.5,0.98", "agent.gamma=0.98"),
    ],
)
def test_the_baseline_is_the_plainest(relive, no_figures, sweep, baseline):
    relive.train(f"-m env=Pendulum {IDLE} steps=1 {sweep} out=sweep")
    relive.evaluate("run=sweep")
    assert {group["baseline"] for group in groups().values()} == {baseline}


def test_runs_are_grouped_by_what_really_ran(relive):
    command = f"-m env=CartPole {SMALL} out=sweep"
    relive.train(f"{command} steps=60 seed=0,1")
    relive.train(f"{command} steps=90 seed=0")
    relive.train(f"{command} steps=60 seed=0,1,2 eval.every=7 agent.engine=fused")
    assert "areas are not compared" in relive.evaluate("run=sweep baseline=steps=6e1")
    assert {label: x["seeds"] for (_, label), x in groups().items()} == {
        "steps=60": [1, 2],
        "steps=90": [0],
    }


def test_scores_that_were_measured_differently_are_not_pooled(relive, no_figures):
    for seed, words in enumerate(["eval.every=7", "eval.time_limit=9", "eval.share_env=true"]):
        invent(words, [0, 1], seed, "CartPole", "vanilla", words)
    relive.evaluate("run=sweep")
    assert {key: x["seeds"] for key, x in groups().items()} == {
        ("CartPole eval.time_limit=null", "eval.share_env=false"): [0],
        ("CartPole eval.time_limit=9", "memory=vanilla"): [1],
        ("CartPole eval.time_limit=null", "eval.share_env=true"): [2],
    }


def test_a_summary_without_its_curve_is_named(relive, no_figures):
    for seed in range(2):
        invent(f"run{seed}", [0, 1], seed, "CartPole", "vanilla")
    summary = Path("sweep/run1/summary.json")
    summary.write_text(summary.read_text().replace("eval_curve", "other"))
    assert "its summary have no eval_curve" in relive.evaluate("run=sweep")


def test_no_run_is_dropped_silently_and_names_stay_text(relive):
    for seed, name in enumerate(["=1+1", "@x", "1e5", "-cut", "damaged", "no config"]):
        invent(name, [0, 1], seed, "CartPole", "vanilla", f"+env.kwargs.label='$^^{seed}$'")
    shutil.copytree("sweep/@x", "sweep/copy")
    Path("sweep/-cut/summary.json").unlink()
    Path("sweep/damaged/summary.json").write_text("{")
    Path("sweep/no config/config.yaml").rename("sweep/no config/train.log")
    assert "Left out, 4 of 7" in relive.evaluate("run=sweep")
    with Path("sweep/comparison.csv").open(encoding="utf-8-sig", newline="") as file:
        names = {line["runs"] for line in csv.DictReader(file)}
    assert names == {"'=1+1", "'@x", "'1e5", "'-cut", "damaged", "no config", "copy"}


@pytest.mark.parametrize("sampler", [Proportional(alpha=1), Rank(alpha=1, resort=0)])
def test_a_buffer_is_described(relive, sampler):
    memory = counting_memory(4, 3, sampler=sampler)
    memory.end_episode()
    for reward in (-1, 0):
        memory.add([0], 0, reward, [0], reward == 0, False)
    memory.update_priorities(memory.dataset().ids, [6, 3, 2, 1.5])
    memory.save("buffer")
    assert "4 transitions, of 5 offered" in relive.evaluate("run=buffer")
    found = json.loads(Path("buffer_buffer.json").read_text())["main"]
    assert (found["episodes"], found["terminated"], found["truncated"]) == (2, 1, 1)
    assert found["reward_shares"] == {"negative": 0.25, "zero": 0.25, "positive": 0.5}
    assert found["age"]["max"] == 3 and found["priority"]["max"] == pytest.approx(6 / 3.125)
    assert Path("buffer_buffer.png").exists()
    memory.save("buffer")


def test_the_diagnostics_of_a_small_ring_match_their_formulas(relive):
    options = "batch_size=4 train_every=8 memory.capacity=100 memory=ring steps=4000 warmup=0"
    relive.train(f"env=CartPole {SMALL} {options} log.diagnostics_every=2000 out=run")
    last = {tag.removeprefix("memory/"): points[-1][1] for tag, points in curves("run").items()}
    assert last["fill"] == last["rewards_positive"] == last["effective_sample_size"] == 1
    assert last["forgotten_age"] == 100 and last["sampled_age"] == pytest.approx(49.5, rel=0.07)
    assert last["forgotten_replays"] == pytest.approx(0.5, rel=0.03)
    assert last["forgotten_unseen"] == pytest.approx(np.exp(-0.5), rel=0.05)
    assert "td_error" in last and "priority" not in last


def test_prioritized_diagnostics_and_q_beside_the_true_return(relive):
    command = f"env=toy_envs:OneState {SMALL} memory=per agent.gamma=0.5 agent.lr=0.01 steps=1200"
    ends = "env.kwargs.terminated=false env.kwargs.truncated=false env.time_limit=2"
    relive.train(f"{command} {ends} agent.target_every=20 out=run")
    found = curves("run")
    assert found["q/predicted"][-1][1] == pytest.approx(2, abs=0.05)
    assert found["q/obtained"][-1][1] == pytest.approx(1.5 + found["q/predicted"][-1][1] / 4)
    assert 0 < found["memory/effective_sample_size"][0][1] < 1 and "memory/priority" in found


def test_groups_are_ranked_and_a_task_without_the_baseline_is_named(relive, no_figures):
    for memory, curve in (("vanilla", [0, 5]), ("ring", [4, 5]), ("per", [0, 9])):
        invent(memory, curve, 0, "CartPole", memory)
    invent("other", [0, 0], 0, "Acrobot")
    output = relive.evaluate("run=sweep baseline=ring")
    ranks = {label[7:]: x["rank"] for (task, label), x in groups().items() if task == "CartPole"}
    assert ranks == {"per": 1, "ring": 2, "vanilla": 3}
    assert output.index("1  memory=per") < output.index("2  memory=ring")
    assert output.count("Warning") == 1 and "Acrobot has no ring" in output
