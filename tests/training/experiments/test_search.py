"""`train.py -m search.trials=`."""

import csv
import itertools
import shutil
import time
from pathlib import Path

import pytest
import yaml
from helpers import IDLE, SMALL, contents, saved_settings, summary
from test_docs import documented

from relive.training.experiments.ranking import Outcome
from relive.training.experiments.search import begin
from relive.training.experiments.search_space import corners, propose, read_space
from relive.training.settings import catalog
from relive.training.settings.files import load_config
from relive.training.settings.schema import flatten

PEAK = f"-m env=toy_envs:Peak {IDLE} steps=6 eval.every=2 search.seeds=1"
X = "+env.kwargs.x=interval(0,1)"


def ranking(search):
    with Path(search, "ranking.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_poor_trials_are_pruned_and_a_lucky_one_does_not_win(relive):
    output = relive.train(
        f"{PEAK} {X} env.kwargs.lucky=0.8 search.trials=9 search.finalists=9 out=s"
    )
    lines = ranking("s")
    finished = [float(line["env.kwargs.x"]) for line in lines if line["state"] == "finished"]
    best = yaml.safe_load(Path("s/best.yaml").read_text())["env"]["kwargs"]["x"]
    assert best == finished[0] == min(finished, key=lambda x: abs(x - 0.7))
    assert float(lines[0]["score"]) <= 0 < max(float(line["score"]) for line in lines)
    pruned = [int(line["trial"]) for line in lines if line["state"] == "pruned"]
    assert pruned and {summary(f"s/trials/trial{n:03d}")["steps"] for n in pruned} == {2}
    assert len(lines) == 9 and f"winner is trial {lines[0]['trial']}" in output
    relive.train("config=s/best.yaml out=best")
    assert summary("best")["eval_return"] == pytest.approx(-abs(best - 0.7))


def test_proposals_close_in_on_the_best_and_avoid_divergence():
    space, past = read_space(["x=interval(0,1)"]), []
    for seed in range(40):
        x = propose(space, past, seed)["x"]
        past.append(({"x": x}, Outcome("diverged") if x > 0.6 else Outcome("finished", {}, x)))
    late = [point["x"] for point, _ in past[20:]]
    assert sum(0.35 < x < 0.8 for x in late) >= 16  # Chance gives 9, and chasing high x fewer.


def test_a_diverged_trial_is_listed_and_the_search_goes_on(relive):
    command = f"-m env=toy_envs:Walk {SMALL} steps=60 search.trials=4 search.seeds=1"
    relive.train(f"{command} agent.lr=choice(1e30,1e-3) out=s")
    states = {(line["agent.lr"], line["state"]) for line in ranking("s")}
    assert states == {("0.001", "finished"), ("1e+30", "diverged")}
    assert len({saved_settings(run)["seed"] for run in Path("s/trials").iterdir()}) > 1
    assert "no winner" in relive.train(f"{command} agent.lr=1e30,1e31 out=bad", code=1)


def test_a_stopped_search_goes_on_as_it_would_have_and_can_be_extended(relive):
    command = f"-m env=toy_envs:Walk {SMALL} steps=70 agent.lr=interval(1e-3,1e-2) search.seeds=1"
    command += " env.kwargs.trouble=SIGINT env.kwargs.at=65 search.finalists=1"
    relive.train(f"{command} search.trials=3 out=calm")
    Path("trouble").touch()
    assert "go on" in relive.train(f"{command} search.trials=2 out=s", code=130)
    Path("trouble").unlink()
    relive.train(f"{command} search.trials=2 out=s")
    relive.train(f"{command} search.trials=3 out=s")
    assert ranking("s") == ranking("calm")
    before = contents("s")
    relive.train(f"{command} search.trials=3 out=s")
    for change in ("steps=80", "agent.gamma=0.5", "n_step=1,2", "eval.episodes=2", "seed=1"):
        assert "cannot change" in relive.train(f"{command} search.trials=4 out=s {change}", code=2)
    assert contents("s") == before


def test_a_search_keeps_the_defaults_with_which_it_began(relive, tmp_path, monkeypatch):
    command = f"{PEAK} {X} search.finalists=1 out=s"
    relive.train(f"{command} search.trials=1")
    configs = shutil.copytree(catalog.CONFIGS, tmp_path / "configs")
    train = configs / "train.yaml"
    train.write_text(train.read_text().replace("updates_per_train: 1", "updates_per_train: 7"))
    monkeypatch.setattr(catalog, "CONFIGS", configs)
    relive.train(f"{command} search.trials=2")
    assert saved_settings("s/trials/trial001")["updates_per_train"] == 1


def test_a_folder_named_by_the_time_is_the_one_in_which_the_search_goes_on(relive, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(time, "strftime", lambda _: str(next(ticks)))
    relive.train(f"{PEAK} {X} search.trials=1 out=s${{now:%S}}")
    (folder,) = Path().iterdir()
    assert f"out={folder}" in (folder / "trials/trial000/train.log").read_text()


def test_trials_run_on_several_cores(relive):
    pool = "hydra/launcher=joblib hydra.launcher.n_jobs=2"
    relive.train(f"{PEAK} {X} memory=glob(*er) search.trials=3 {pool} out=s")
    assert [line["memory"] for line in ranking("s")] == ["per"] * 3
    assert len(list(Path("s/finalists").glob("*/summary.json"))) == 3


@pytest.mark.parametrize("agent", catalog.names("agent"))
def test_every_agent_has_a_default_space_without_what_the_user_fixed(agent):
    record = begin(["env=Pendulum", f"agent={agent}", "agent.gamma=0.5", "steps=600"], [])
    assert "agent.lr" in record.space and "agent.gamma" not in record.space
    kinds = [record.settings(point, 0) for point in corners(record.space)]
    assert {(x.agent["gamma"], x.eval.every) for x in kinds} == {(0.5, 100)}


def test_a_key_for_whole_numbers_gets_them():
    ranges = [
        "batch_size=tag(log,interval(8,64))",
        "agent.gamma=interval(0,1)",
        "n_step=range(1,9,2)",
    ]
    point = propose(begin(["env=CartPole"], ranges).space, [], 0)
    assert [*map(type, point.values())] == [int, float, int] and point["n_step"] % 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("search.trials=3", "with -m"),
        ("-m hydra/sweeper=optuna agent.lr=interval(0.1,1)", "search.trials=40"),
        ("-m search.seeds=2", "add search.trials"),
        ("-m search.trails=3", "Did you mean trials"),
        ("-m search.trials=0", "search.trials=0"),
        ("-m search.trials=3 seed=range(3)", "chooses its seeds"),
        ("-m search.trials=3 env=CartPole,Acrobot", "cannot vary env"),
        ("-m search.trials=3 eval.episodes=0", "needs scores"),
        ("-m search.trials=3 agent.lr=interval(1,0.1)", "lower end first"),
        ("-m search.trials=3 agent.lr=tag(log,interval(0,1))", "ends above 0"),
        ("-m search.trials=3 agent.lr=tag(lg,interval(1,2))", "the tag lg"),
        ("-m search.trials=3 agent.gamma=interval(0.5,1.5)", "agent.gamma=1.5"),
        ("-m search.trials=3 agent.lrr=interval(0.5,1.5)", "Did you mean lr"),
        ("-m search.trials=3 agent=dqn,ddpg", "cannot take"),
    ],
)
def test_a_mistake_is_found_before_the_first_trial(relive, words, message):
    assert message in relive.train(f"env=CartPole {words}", code=2)
    assert not list(Path().iterdir())


def test_the_manual_has_the_keys():
    page = (catalog.CONFIGS.parent / "docs/search.md").read_text()
    assert documented(page) == {key: [value] for key, value in flatten(load_config("search"))}
