"""`train` and `evaluate`, from Python."""

import functools
import json
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import hydra
import numpy as np
import pytest
import threadpoolctl
import torch
import toy_envs
import yaml
from helpers import SMALL, assert_same_run, python_blocks, summary

from relive.training import UsageError, evaluate, train

QUICK = {k: yaml.safe_load(v) for k, v in (word.split("=") for word in SMALL.split())}
QUICK["steps"] = 80


def test_every_kind_of_environment_gives_the_commands_bits(relive):
    class Local(toy_envs.Walk):
        pass

    relive.train(f"env=toy_envs:Walk {SMALL} steps=80 agent.lr=0.01 out=command")
    mean = evaluate("command", episodes=3)["mean"]
    walk = toy_envs.Walk
    for env in ("toy_envs:Walk", walk, Local, lambda: walk(), functools.partial(walk), walk()):
        result = train(env, {**QUICK, "agent": {"lr": np.float64(0.01), "hidden": (16, 16)}})
        assert_same_run("command", result.folder)
        assert result.summary == summary(result.folder) and result.policy(np.zeros(2)) in (0, 1)
        found = evaluate(result.folder, episodes=3, env=env)
        assert found == json.loads((result.folder / "evaluation.json").read_text())
        assert found["mean"] == mean


def test_a_function_is_named_like_a_class(relive):
    relive.train(f"env=toy_envs:make_pendulum +env.kwargs.gravity=5 {SMALL} steps=80 out=command")
    result = train(toy_envs.make_pendulum, {**QUICK, "env.kwargs": {"gravity": 5}})
    assert_same_run("command", result.folder)
    assert "Mean" in relive.evaluate(f"run={result.folder} episodes=1")


def test_an_environment_without_a_name_is_taken_again(relive, capsys):
    train(lambda: toy_envs.Walk(), {**QUICK, "out": "run", "steps": 60})
    assert "cannot be imported by name" in capsys.readouterr().out
    assert "pass it again" in relive.evaluate("run=run", code=2)
    assert "pass it again" in relive.train("resume=run steps=80", code=2)
    with pytest.raises(UsageError, match=r"env\.id"):
        train(lambda: gym.make("CartPole-v1"), {**QUICK, "out": "run"})
    train(lambda: toy_envs.Walk(), {"resume": Path("run"), "steps": 80})
    assert_same_run("run", train(toy_envs.Walk, QUICK).folder)


def test_an_instance_is_shared_and_left_open_and_unchanged(relive):
    rig = toy_envs.Rig()
    try:
        train(rig, {**QUICK, "eval.every": 30})
        assert toy_envs.Rig.is_open and not {"reset", "step"} & vars(rig).keys()
    finally:
        rig.close()


ONE = toy_envs.Walk()


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (ONE, {"eval.share_env": False}, "eval.share_env=true"),
        (lambda: ONE, {}, "eval.share_env=true"),
        (ONE, {"num_envs": 2}, "one instance"),
        (ONE, {"env.kwargs.at": 2}, "cannot change an instance"),
        (lambda: toy_envs.Walk(), {"subprocesses": True}, "imported by name"),
        (lambda: None, {}, "not a gymnasium.Env"),
        (7, {}, "must be a preset"),
        (None, {}, "name an environment"),
        ("CartPole", {"env": "Acrobot"}, "twice"),
        ("CartPole", {"env.id": "Acrobot-v1"}, "twice"),
        ("CartPole", {"agent.gama": 1}, "Did you mean gamma"),
        ("CartPole", {"env.kwargs.x": object()}, "env.kwargs.x"),
        ("CartPole", {"eval": {"stop_at": 1, "episodes": 0}}, "needs evaluations"),
    ],
)
def test_a_mistake_is_an_exception(relive, env, settings, message):
    with pytest.raises(UsageError, match=message):
        train(env, {**QUICK, **settings})
    assert not list(Path().iterdir())


def test_settings_and_callbacks_of_another_type_are_refused_before_training(relive):
    with pytest.raises(UsageError, match="must be a dict"):
        train(toy_envs.Walk, ["steps=5"])
    with pytest.raises(UsageError, match="one function"):
        train(toy_envs.Walk, QUICK, callback=[print])
    with pytest.raises(UsageError, match="must be a preset"):
        evaluate(env=7)
    assert not list(Path().iterdir())


def test_a_callback_watches_and_stops_and_changes_nothing(relive):
    seen = []

    def watch(evaluation):
        seen.append((evaluation, evaluation.policy(np.ones(2)), np.random.rand()))  # noqa: NPY002
        return evaluation.step == 60

    settings = {**QUICK, "eval.every": 20, "env.time_limit": 25}
    result = train(toy_envs.Sloppy, {**settings, "out": "run"}, callback=watch)
    assert result.summary["stopped_by"] == "callback" and result.summary["steps"] == 60
    assert [evaluation.score for evaluation, *_ in seen] == result.summary["eval_curve"]
    assert seen[0][0].policy(np.ones(2)) == seen[0][1] != result.policy(np.ones(2))
    assert train(settings={"resume": "run"}).summary["stopped_by"] == "steps"
    assert_same_run("run", train(toy_envs.Sloppy, settings).folder)


def test_a_run_that_reaches_its_score_is_finished_and_reports_carry_it_forward(relive):
    command = f"env=toy_envs:OneWorld {SMALL} steps=100 eval.every=30 eval.stop_at=30"
    assert "Stopped by eval.stop_at=30" in relive.train(f"{command} out=runs/a")
    assert (summary("runs/a")["steps"], summary("runs/a")["stopped_by"]) == (30, "stop_at")
    assert "eval.stop_at=null" in relive.train("resume=runs/a steps=200")
    relive.train(f"{command} eval.every=60 seed=1 out=runs/b")
    assert "2 of 2 runs stopped early" in relive.evaluate("run=runs")
    (group,) = evaluate("runs")["groups"]
    assert group["steps"] == [60, 100] and group["final"]["by_seed"] == [30, 30]
    relive.train("resume=runs/a eval.stop_at=31")
    assert summary("runs/a")["steps"] == 100


def process_state():
    return (
        [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        torch.get_num_threads(),
        [pool["num_threads"] for pool in threadpoolctl.threadpool_info()],
        random.getstate(),
        np.random.get_state()[1].tolist(),  # noqa: NPY002
        torch.get_rng_state().tolist(),
    )


def test_the_process_is_left_as_it_was_and_threads_take_turns(relive, capsys):
    before = process_state()
    with hydra.initialize(version_base="1.3"):  # The caller's own.
        train("Acrobot", {**QUICK, "threads": 2, "steps": 5, "memory": "ring"}, quiet=True)
        assert hydra.compose(overrides=["+a=1"]).a == 1
    alone = train(toy_envs.Sloppy, QUICK, quiet=True)
    evaluate(alone.folder, episodes=1, quiet=True)
    assert process_state() == before and not capsys.readouterr().out.strip()
    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(train, [toy_envs.Sloppy] * 2, [QUICK] * 2):
            assert_same_run(alone.folder, result.folder)


def test_ctrl_c_saves_and_then_interrupts_the_caller(relive):
    Path("trouble").touch()
    with pytest.raises(KeyboardInterrupt):
        train(toy_envs.Walk, {**QUICK, "env.kwargs": {"trouble": "SIGINT", "at": 70}, "out": "run"})
    assert Path("run/checkpoints/step_000000070").is_dir()


def test_the_manuals_examples(relive):
    names = {"__name__": "__main__"}
    for block in python_blocks("docs/python.md"):
        exec(block, names)
    assert names["report"]["mean"] > 0.8 and names["result"].summary["stopped_by"] == "callback"
    assert names["longer"].summary["steps"] == 3000


class Maze(toy_envs.Walk):
    def __init__(self, walls, visits=0):
        super().__init__()
        self._walls, self.visits = np.full(20, walls), visits

    def reset(self, **options):
        self.visits += 1
        return super().reset(**options)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: gym.make("Pendulum-v1", g=x),
        lambda x: gym.make("Pendulum-v1", max_episode_steps=x),
        lambda x: lambda: gym.make("Pendulum-v1", g=x),
        lambda x: functools.partial(Maze, walls=x),
        Maze,
    ],
)
def test_an_environment_with_other_arguments_is_another_one(relive, make):
    settings = {**QUICK, "steps": 5, "agent.engine": "torch", "out": "run"}
    train(first := make(10), settings)
    for again in ({**settings, "steps": 6}, {"resume": "run", "steps": 7}):
        with pytest.raises(UsageError, match="has another environment"):
            train(make(2), again)
        train(first, again)
    assert train(make(10), {"resume": "run", "steps": 8}).summary["steps"] == 8
    own = evaluate("run", env=make(10), episodes=1)
    others = [evaluate("run", env=make(x), episodes=1) for x in (2, 3)]
    assert json.loads(Path("run/evaluation.json").read_text()) == own
    beside = [json.loads(path.read_text()) for path in Path("run").glob("evaluation_*.json")]
    assert len(beside) == 2 and all(report in beside for report in others)
