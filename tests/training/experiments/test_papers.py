"""Labels, the aggregate over several tasks, and LaTeX."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
import yaml
from helpers import IDLE, compose, saved_settings
from matplotlib.image import imread

from relive.agents import DDPG
from relive.memory import Proportional
from relive.training.experiments.estimates import (
    aggregate_iqm,
    mean_probability_of_improvement,
    profile,
)
from relive.training.experiments.latex import escape

ODD = r"_[a] 50% & $x^2$ #1 {\input{b}} ~ <α> -- ${seed}, é"


class Mine(DDPG):
    pass


class Steep(Proportional):
    pass


def invent(groups, finals, label=None, words=()):
    """A finished run for each of `finals`, which scored 0 before that."""
    settings = compose(groups, ["steps=400", *words]).model_dump()
    for seed, final in enumerate(finals):
        folder = Path("sweep", str(len([*Path("sweep").glob("*")])))
        folder.mkdir(parents=True)
        saved = settings | {"seed": seed, "label": label}
        (folder / "config.yaml").write_text(yaml.safe_dump(saved, sort_keys=False))
        summary = {"steps": 400, "eval_steps": [100, 400], "eval_curve": [0, final]}
        summary |= {f"{part}_seconds": 1 for part in ("train", "eval", "checkpoint")}
        summary |= {"domain_curves": {}, "memory_bytes": 5}
        (folder / "summary.json").write_text(json.dumps(summary))


def report():
    return json.loads(Path("sweep/comparison.json").read_text())


def labels(key="label"):
    return {group[key] for group in report()["groups"]}


def test_the_aggregates_match_their_definitions():
    tasks = [*np.random.default_rng(0).normal(size=(3, 5))]
    assert aggregate_iqm(tasks).value == pytest.approx(scipy.stats.trim_mean(tasks, 0.25, None))
    # Only the tasks differ, and those are not resampled. Neither counts for more by its seeds.
    uneven = [np.zeros(2), np.ones(10)]
    assert aggregate_iqm(uneven) == pytest.approx((0.5, 0.5, 0.5))
    assert profile(uneven, np.array([-1, 0, 1])) == [(1, 1, 1), (0.5, 0.5, 0.5), (0, 0, 0)]
    assert mean_probability_of_improvement(uneven, [np.zeros(3), np.zeros(4)]) == (0.75, 0.75, 0.75)
    assert aggregate_iqm([np.ones(1), np.ones(4)]) == (1, None, None)


def test_own_classes_get_short_labels(relive, no_figures):
    task = {"env": "Pendulum"}
    invent(task, [1])
    invent(task | {"agent": "test_papers:Mine"}, [1])
    invent(task | {"agent": "test_papers:Mine", "memory/sampler": "test_papers.Steep"}, [1])
    relive.evaluate("run=sweep baseline=agent=ddpg")
    assert labels() == {"agent=ddpg", "agent=Mine", "agent=Mine memory/sampler=Steep"}
    assert labels("short_label") == {"ddpg", "Mine", "Mine Steep"}
    relive.evaluate("run=sweep baseline=test_papers:Mine")
    assert labels("baseline") == {"agent=Mine"}


def test_a_label_pools_nothing_and_hides_no_group(relive, no_figures):
    task = {"env": "CartPole"}
    invent(task, [1])
    invent(task, [1], "memory=vanilla", ["n_step=2"])
    invent(task, [1, 1], None, ["n_step=2"])  # The first repeats a run, and the second joins it.
    for rate in (0.1, 0.2):
        invent(task, [1], "Our method", ["n_step=7", f"agent.lr={rate}"])
    relive.evaluate(["run=sweep", "baseline=Our method agent.lr=0.2"])
    ours = {"Our method agent.lr=0.1", "Our method agent.lr=0.2"}
    assert labels() == {"memory=vanilla", "memory=vanilla'", *ours}
    assert len(report()["left_out"]) == 1
    assert labels("baseline") == {"Our method agent.lr=0.2"}


def test_swept_files_name_their_methods_and_finished_runs_can_be_renamed(relive, no_figures):
    Path("plain.yaml").write_text("n_step: 1")
    Path("other.yaml").write_text("n_step: 2")
    Path("ours.yaml").write_text("memory: per\nlabel: PER, 2\nagent: {lr: 0.1}")
    sweep = f"-m env=toy_envs:Walk {IDLE} steps=2 out=sweep".split()
    relive.train([*sweep, "config=plain.yaml,other.yaml,ours.yaml"])
    relive.evaluate("run=sweep")
    assert labels() == {"plain", "other", "PER, 2"} and len(labels("panel")) == 1
    assert "0 are still" in relive.train([*sweep, "config=ours.yaml", f"label={ODD}"])
    (run,) = Path("sweep").glob("*_per_*")
    assert saved_settings(run)["label"] == ODD
    for words, label in (("seed=1 steps=9", ODD), ("n_step=5", None), ("memory=ring", None)):
        text = relive.train(f"config={run}/config.yaml {words} --cfg job")
        assert yaml.safe_load(text)["label"] == label
    relive.train(f"resume={run} label=1e3")
    relive.evaluate("run=sweep")
    assert labels() == {"plain", "other", "1e3"}


def invent_two_tasks():
    for env, unit in (("CartPole", 10), ("Acrobot", 1000)):
        invent({"env": env}, [1 * unit, 2 * unit, 3 * unit, 4 * unit])
        invent({"env": env, "memory": "per"}, [7 * unit, 8 * unit, 9 * unit, 10 * unit], ODD)


def test_tasks_are_aggregated_in_their_own_units(relive, no_figures):
    invent_two_tasks()
    invent({"env": "CartPole", "memory": "ring"}, [999], "Ring")
    assert "leaves out Ring" in relive.evaluate("run=sweep")
    found = report()["aggregate"]
    base, ours = found["methods"]
    assert found["tasks"] == {"Acrobot": [0, 10000], "CartPole": [0, 100]}
    assert (base["iqm"]["value"], ours["iqm"]["value"]) == pytest.approx((0.25, 0.85))
    assert base["beats_baseline"] is None and ours["beats_baseline"]["value"] == 1
    assert base["profile"][25]["value"] == 0.5 and found["thresholds"][25] == 0.25

    Path("scores.yaml").write_text("CartPole: [0, 10]")
    assert '"Acrobot": [LOW' in relive.evaluate("run=sweep references=scores.yaml", code=2)
    Path("scores.yaml").write_text("CartPole: [0, 10]\nAcrobot: [0, 1e3]")
    relive.evaluate(["run=sweep", "references=scores.yaml", f"baseline={ODD}"])
    ours, base = report()["aggregate"]["methods"]
    assert ours["iqm"]["value"] == pytest.approx(8.5) and base["beats_baseline"]["value"] == 0


def test_text_is_escaped():
    assert escape("a_b & 5%\n\\x{}") == r"a\_b \& 5\% \textbackslash{}x\{\}"


def test_the_figures_fit_a_column_and_the_tables_compile(relive):
    invent_two_tasks()
    invent({"env": "CartPole", "memory": "ring"}, [1e-7], "A very long name " * 9)
    relive.evaluate("run=sweep")
    for name in ("comparison", "comparison_aggregate"):
        assert imread(f"sweep/{name}.png").shape[1] <= 3.3 * 300
    assert Path("sweep/comparison.tex").read_text().count(escape(ODD)) == 3
    if shutil.which("pdflatex"):
        Path("paper.tex").write_text(
            r"\documentclass{article}\begin{document}\input{sweep/comparison.tex}\end{document}"
        )
        command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "paper.tex"]
        assert subprocess.run(command, check=False).returncode == 0
