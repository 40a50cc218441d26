"""Scores on other data, against a controller, and of one episode as a table and a plot."""

import csv
import json
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import scipy.stats
import toy_envs
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from helpers import IDLE, ROOT, assert_same_run, omits, python_blocks, summary

from relive.training import UsageError, evaluate, train
from relive.training.evaluation import trace_figure
from relive.training.evaluation.controller import Controller, describe_difference, paired_difference
from relive.training.evaluation.trace import Trace

QUICK = f"{IDLE} steps=5"
WAGE = f"env={__name__}:Wage {QUICK}"


class Wage(gym.Env):
    """Three steps, each of which pays `pay + bonus + tip * action`. With `luck` it is seeded."""

    action_space = Discrete(2)

    def __init__(self, pay=1, bonus=0, tip=0, luck=0, size=1):
        self.pay, self.tip, self.luck = pay + bonus, tip, luck
        self.observation_space = Dict(clock=Box(0, 9, (size,)), dice=Box(0, 9, ()))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        info = {"=A1": "=1+1", "cost": -self.time, "other": object(), "pair": np.arange(2)}
        return self.observe(), self.pay + self.tip * action, False, self.time == 3, info

    def observe(self):
        return {"clock": np.float32([self.time]), "dice": self.luck * self.np_random.random()}


class Alternate:
    def __init__(self):
        self.last = 0

    def __call__(self, obs):
        self.last = 1 - self.last
        return self.last


def report(name="evaluation.json"):
    (path,) = Path("run").glob(name)
    return json.loads(path.read_text())


def table(name="trace.csv"):
    with Path("run", name).open(encoding="utf-8-sig") as file:
        return [*csv.DictReader(file)]


@pytest.fixture
def no_plot(monkeypatch):
    monkeypatch.setattr(trace_figure, "draw_trace", lambda *_: None)


def test_the_manuals_example(relive):
    Path("tank.py").write_text(python_blocks("docs/evaluating.md")[0])
    page = (ROOT / "docs/evaluating.md").read_text()
    for name, words in re.findall(r"^python (\w+)\.py (.*)", page, re.MULTILINE):
        words = words.replace("outputs/tank", "run")
        relive(name, f"{words} {QUICK if name == 'train' else 'episodes=4'}", 0)
    found = report()
    assert found["env_kwargs"] == {"demand": 0.4}
    assert report("evaluation_tank*")["env_kwargs"] == {"demand": 0.6}
    paired = scipy.stats.ttest_rel(found["returns"], found["controller"]["returns"])
    difference = found["controller"]["difference"]
    assert [difference["low"], difference["high"]] == pytest.approx(paired.confidence_interval())
    for column, player in (("reward", found), ("controller/reward", found["controller"])):
        assert sum(float(row[column]) for row in table()) == pytest.approx(player["returns"][0])
    assert Path("run/trace.png").read_bytes().startswith(b"\x89PNG")


def test_evaluations_get_their_own_arguments_and_training_does_not(relive, no_figures):
    relive.train(f"{WAGE} +env.kwargs.bonus=1 +eval.kwargs.pay=5 out=run")
    assert "cannot change eval.kwargs.pay" in relive.train("resume=run eval.kwargs.pay=2", code=2)
    relive.train("resume=run steps=60")
    relive.train(f"{WAGE} +env.kwargs.bonus=1 steps=60 out=plain")
    assert_same_run("run", "plain")
    assert summary("run")["eval_curve"] == [18, 18] and summary("plain")["eval_curve"] == [6]
    assert evaluate("run", episodes=1, checkpoint="best")["mean"] == 18
    assert "Wage eval.kwargs.pay=5\n" in relive.evaluate("run=.")


def test_each_domain_is_evaluated_with_them(relive):
    domains = "domains.variants={a:{kwargs:{bonus:1}},b:{kwargs:{bonus:2}}}"
    relive.train(f"{WAGE} {domains} eval.kwargs.pay=5 out=run")
    assert summary("run")["domain_curves"] == {"a": [18], "b": [21]}
    assert evaluate("run", episodes=1, **{"env.kwargs.pay": 0})["returns"] == [3, 6]
    assert evaluate("run", episodes=1, **{"env.kwargs": {"bonus": 9}})["returns"] == [42]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("eval.kwargs.pay=2 eval.share_env=true", "needs a second instance"),
        (
            "eval.kwargs.pai=2",
            "eval.kwargs laid over it, env.kwargs: Wage: got an unexpected keyword",
        ),
        ("eval.kwargs.size=2", "eval.kwargs need equal spaces"),
        ("eval.kwargs.pay=2 domains.variants={a:{kwargs:{pay:1}}}", "the domain a set pay"),
    ],
)
def test_arguments_that_cannot_work_are_refused(relive, words, message):
    assert message in relive.train(f"{WAGE} {words}", code=2)


def test_a_function_from_python_gets_them_and_an_instance_cannot(relive):
    settings = {"steps": 3, "agent.engine": "torch", "eval": {"kwargs": {"pay": 4}, "episodes": 1}}
    assert train(lambda pay=1: Wage(pay), settings).summary["eval_return"] == 12
    with pytest.raises(UsageError, match="an instance from Python"):
        train(Wage(), settings)


def test_hindsight_keeps_the_rewards_of_training(relive, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/training/replay")
    words = f"env=goal_envs:Switches memory=her eval.kwargs.pay=7 {QUICK} steps=60 out=run"
    relive.train(words)
    relive.train(f"{words} ~eval.kwargs.pay out=plain")
    assert_same_run("run", "plain")


def test_another_environment_is_recorded_beside_the_runs_own(relive):
    relive.train(f"{WAGE} +env.kwargs.pay=2 out=run")
    relive.evaluate("run=run episodes=1")
    for words, mean, kwargs in [
        ("+env.kwargs.bonus=1", 9, {"pay": 2, "bonus": 1}),
        ("+eval.kwargs.pay=5", 15, {"pay": 5}),
        (f"env={__name__}:Overtime ~env.kwargs.pay", 30, {}),
    ]:
        name = re.search(r"Wrote run/(.*)", relive.evaluate(f"run=run episodes=1 {words}"))[1]
        assert (report(name)["mean"], report(name)["env_kwargs"]) == (mean, kwargs)
    assert report()["mean"] == 6 and report("*Overtime*")["env"].endswith(":Overtime")
    assert "was trained on" in relive.evaluate("run=run env=CartPole ~env.kwargs.pay", code=2)
    assert "not a key of this command" in relive.evaluate("run=run env.stack=2", code=2)
    assert "to score a policy" in relive.evaluate("run=run buffer=true +env.kwargs.pay=1", code=2)
    assert "trace=true" in relive.evaluate("run=run video=true", code=2)


class Overtime(Wage):
    def __init__(self):
        super().__init__(pay=10)


def test_equal_returns_are_one_episode_only_if_the_observations_are_equal_too(relive):
    output = relive.train(f"{WAGE} eval.episodes=4 out=run")
    assert "All 4 episodes were the same one" in output and omits(output, "±")
    output = relive.evaluate("run=run episodes=5")
    assert "All 5 episodes were the same one" in output and omits(output, "±")
    output = relive.evaluate("run=run episodes=5 +env.kwargs.luck=1")
    assert "3 ± 0 (standard deviation) over 5" in output and omits(output, "were the same one")


@pytest.mark.parametrize(
    "words", ["env.stack=3", "domains.variants={a:{}} domains.label=true", "env.flatten=false"]
)
def test_a_controller_sees_the_environments_own_observations(relive, words):
    relive.train(f"{WAGE} +env.kwargs.tip=1 {words} out=run")
    found = evaluate("run", episodes=2, controller=lambda obs: obs["clock"] > 0)
    assert found["controller"]["returns"] == [5, 5]
    assert evaluate("run", episodes=2, controller=Alternate)["controller"]["returns"] == [5, 5]


def test_a_controller_is_not_given_normalized_observations(relive):
    wrappers = "env.wrappers=[gymnasium.wrappers.NormalizeObservation]"
    relive.train(f"env=toy_envs:Flaky {QUICK} {wrappers} out=run")
    seen = []
    evaluate("run", episodes=1, controller=lambda obs: seen.append(obs[0]) or 0)
    assert seen == [*range(10)]


def test_episodes_are_not_called_the_same_if_the_environment_ignores_its_seed(relive):
    relive.train(f"env=toy_envs:Unrepeatable {QUICK} out=run")
    Path("idle.py").write_text("def rule(obs): return 0")
    assert "began other episodes" in relive.evaluate("run=run episodes=2 controller=idle:rule")


def test_an_episode_that_fails_for_the_controller_alone_is_not_paired(relive, no_plot):
    class Brittle(Wage):
        def step(self, action):
            assert not seen[1:2] or seen[2:], "the solver broke"
            return super().step(action)

    relive.train(f"{WAGE} out=run")
    seen = []
    options = {"episodes": 3, "max_failures": 1, "trace": True}
    found = evaluate("run", env=Brittle, controller=lambda obs: seen.append(obs) or 0, **options)
    assert (found["failures"], found["controller"]["failures"]) == (0, 1)
    assert found["controller"]["failed"] == 1 and "difference" not in found["controller"]


@pytest.mark.parametrize(
    ("space", "good", "bad"),
    [
        (Discrete(2), [True, 1.0, np.array([1])], [2, 0.5, None, "1", [0, 1], np.nan]),
        (Box(0.1, 0.7, (1,)), [0.7, [0.1]], [0.71, np.nan, [0.2, 0.2], {}]),
        (Tuple([Discrete(2), Box(0, 1, (2,))]), [[1, [0, 1]]], [(1,), (1, 1), 3]),
        (Dict(a=Discrete(2)), [{"a": 1}], [{"b": 1}, 1]),
    ],
)
def test_a_controllers_action_lies_in_the_space_or_is_refused(space, good, bad):
    (echo := Controller(lambda obs: obs)).reset()
    assert all(space.contains(echo.act(action, space)) for action in good)
    for action in bad:
        with pytest.raises(UsageError, match="not in the action space"):
            echo.act(action, space)


def test_a_broken_controller_is_named_and_is_no_failure_of_the_environment(relive):
    Path("rules.py").write_text("gain = 3\ndef rule(obs):\n    return obs['speed']")
    relive.train(f"{WAGE} env.max_failures=9 out=run")
    for name, message in [
        ("rules:rule", "rules.py, line 3): 'speed'"),
        ("rules:rul", "Did you mean rule?"),
        ("rules:gain", "a class or a function"),
        ("rules", "write module:Class"),
    ]:
        assert message in relive.evaluate(f"run=run controller={name}", code=2)
    assert not Path("run/evaluation.json").exists()


@pytest.mark.parametrize(
    ("differences", "words"),
    [
        ([1, 2, 3, 4], "better by 2.5 (95% interval 0.4457 to 4.554), and scores higher in 4 of 4"),
        ([-1, -2, -3, -4], "worse by 2.5 (95% interval 0.4457 to 4.554)"),
        ([1, 2], "cannot be told apart"),
        ([1, 1], "no interval"),
        ([0], "score the same"),
    ],
)
def test_the_sentence_claims_what_the_interval_shows(differences, words):
    assert words in describe_difference(paired_difference(differences, repeats=False))


def test_the_table_has_each_step_and_text_stays_text(relive, no_plot):
    relive.train(f"{WAGE} +env.kwargs.tip=1 out=run")
    relive.evaluate(f"run=run episodes=2 trace=true controller={__name__}:Alternate")
    theirs = [{k[11:]: x for k, x in row.items() if k.startswith("controller/")} for row in table()]
    assert theirs[1] == {
        "obs/clock": "1.0", "obs/dice": "0.0", "action": "0", "reward": "1.0", "info/=A1": "'=1+1",
        "info/cost": "-2", "info/pair/0": "0", "info/pair/1": "1",
    }  # fmt: skip
    assert [row["step"] for row in table()] == ["0", "1", "2"]


def test_a_long_episode_of_images_and_many_readings_is_drawn(tmp_path):
    trace = Trace()
    for step in range(100):
        obs = {"eye": np.full((2, 20, 20, 3), step), "lidar": np.arange(30), "$x_$": np.inf}
        trace.add(obs=obs, action=(1, np.ones(1)), reward=0.0)
        trace.steps += 1
    assert [*trace.frames["obs/eye"]] == [*range(0, 100, 8)]
    assert trace.values["obs/eye/mean"][99] == 99
    trace_figure.draw_trace({"policy": trace}, "$", tmp_path / "trace.png")
    assert (tmp_path / "trace.png").stat().st_size


def test_several_processes_give_the_same_report(relive, no_plot):
    relive.train(f"env=toy_envs:Walk +env.kwargs.continuous=true {QUICK} out=run")
    alone, rows = evaluate("run", episodes=3, trace=True), table()
    assert evaluate("run", episodes=3, trace=True, num_envs=2) == alone and table() == rows
    with pytest.raises(UsageError, match="imported by name"):
        evaluate("run", env=toy_envs.Walk(True), num_envs=2)
