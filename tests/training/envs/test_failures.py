"""An environment that fails now and then costs an episode, and never the run."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import IDLE, assert_resumes, curves, omits, summary
from toy_envs import Flaky

from relive.agents.networks.choices import Choices
from relive.memory import Memory
from relive.training import RunError, load_policy, train
from relive.training.evaluation.validation import Validation


def flaky(kwargs):
    return f"env=toy_envs:Flaky env.kwargs={{{kwargs}}} {IDLE} warmup=30 steps=44 out=run"


def assert_sound(stored, truncated):
    """`truncated` has the observations at which episodes were cut short."""
    data = Memory.load("run").dataset()
    assert len(data.ids) == stored and (data.reward == 1).all()
    np.testing.assert_array_equal(data.next_obs, data.obs + 1)
    assert data.next_obs[data.truncated, 0].tolist() == truncated
    assert (data.next_ids[data.truncated] == -1).all()


@pytest.mark.parametrize(
    ("how", "more"),
    [
        ("raise", ""),
        ("obs", "memory=per"),
        ("reward", "domains.variants={a:{},b:{}} domains.memory=shared"),
        ("obs", "num_envs=2"),
        ("die", "subprocesses=true"),
    ],
)
def test_tolerated_failures_end_their_episodes_and_are_counted(relive, how, more):
    output = relive.train(f"{flaky(f'how:{how},training:[0,2]')} env.max_failures=2 {more}")
    assert_sound(42, [3, 3])
    assert summary("run")["env_failures"] == 2 and curves("run")["train/failures"] == [(44, 2)]
    assert curves("run")["train/return"] == [(44, 10)] and "cut short by a failure" in output


@pytest.mark.parametrize(
    ("how", "more"), [("obs", ""), ("reward", ""), ("die", "subprocesses=true")]
)
def test_a_failure_saves_the_step_before_and_each_resume_gets_past_one(relive, how, more):
    message = relive.train(f"{flaky(f'how:{how},training:[1,3]')} {more}", code=1)
    assert "step 13 is intact" in message and "env.max_failures" in message
    assert "step 27 is intact" in relive.train("resume=run", code=1)
    relive.train("resume=run")
    assert_sound(42, [3, 3])
    assert summary("run")["env_failures"] == 2


def test_a_failure_just_after_a_checkpoint_does_not_block_the_run(relive):
    with pytest.raises(ZeroDivisionError, match="step 13 is intact"):
        relive.train(f"{flaky('training:[1]')} checkpoint.every=13")
    relive.train("resume=run")
    assert_sound(43, [3])


@pytest.mark.parametrize("how", ["raise", "obs"])
def test_a_reset_that_fails_gets_another_seed_and_costs_no_step(relive, how):
    settings = {"env.kwargs": {"how": how, "at": 0, "training": [1, 2]}, "out": "run"}
    with pytest.raises((ZeroDivisionError, RunError), match="step 9 is intact"):
        train(Flaky, settings | {"steps": 30, "eval.episodes": 1}, quiet=True)
    assert train(None, {"resume": "run"}, quiet=True).summary["env_failures"] == 2
    assert_sound(30, [])


def test_the_limit_can_be_raised_on_resuming_and_failures_resume_exactly(relive):
    command = flaky("how:obs,training:[0,1,4,5]").replace("out=run", "")
    assert "step 21 is intact" in relive.train(
        f"{command.replace('4,5', '3,4')} env.max_failures=2 out=run", code=1
    )
    relive.train("resume=run env.max_failures=4")
    assert_resumes(relive, f"{command} env.max_failures=4", 32, 60)
    assert summary("parts")["env_failures"] == 4


def test_normalizing_wrappers_forget_a_nan(relive):
    wrappers = "[gymnasium.wrappers.NormalizeObservation]"
    relive.train(f"{flaky('how:obs,training:[0]')} env.wrappers={wrappers} env.max_failures=1")
    assert np.isfinite(Memory.load("run").dataset().next_obs).all()


def test_a_failed_evaluation_episode_scores_what_it_had_and_is_counted_once(relive):
    command = f"{flaky('how:reward,validation:[0,1],test:[1]')} eval.every=20 eval.episodes=2"
    assert "step 20 is intact" in relive.train(command, code=1)
    relive.train("resume=run")
    assert summary("run")["eval_curve"] == [3] * 3 and summary("run")["env_failures"] == 2
    assert curves("run")["eval/failures"][-1] == (44, 2)
    assert "max_failures" in relive.evaluate("run=run episodes=3", code=1)
    relive.evaluate("run=run episodes=3 max_failures=1")
    report = json.loads(Path("run/evaluation.json").read_text())
    assert (report["returns"], report["failures"]) == ([10, 3, 10], 1)


@pytest.mark.parametrize(
    ("kwargs", "returns"),
    [("how:raise", [10, 3, 10]), ("how:die", [10] * 3), ("at:0", [10] * 3)],
)
def test_failures_in_other_processes(relive, kwargs, returns):
    relive.train(flaky(f"{kwargs},test:[1]"))
    relive.evaluate("run=run episodes=3 max_failures=1 num_envs=2")
    report = json.loads(Path("run/evaluation.json").read_text())
    assert (report["returns"], report["failed"]) == (returns, kwargs != "at:0")


class Reckless(Flaky):
    """Action 1 costs less, but breaks the simulator in episodes with an odd seed."""

    def reset(self, *, seed=None, options=None):
        self.count, self.fails, self.is_odd = 0, False, seed % 2
        return np.float32([0]), {}

    def step(self, action):
        assert not (action and self.is_odd and self.count == 2), "no convergence"
        obs, _, *rest = super().step(action)
        return obs, -1 if action else -2, *rest


def test_a_policy_that_breaks_the_simulator_is_neither_best_nor_better(relive, monkeypatch):
    plan, now = iter([1, 0, 1]), []

    def play(validation, stop, usual=Validation.play):
        now[:] = [next(plan)]
        return usual(validation, stop)

    monkeypatch.setattr(Validation, "play", play)
    monkeypatch.setattr(Choices, "best", lambda *_: np.array(now))
    keys = "steps=3 eval.every=1 eval.episodes=8 eval.stop_at=-15 env.max_failures=9"
    output = relive.train(f"env=test_failures:Reckless {IDLE} {keys} out=run")
    assert summary("run")["eval_curve"] == [-10, -20, -10] and "episodes failed" in output
    assert load_policy("run/best.safetensors").step == 2
    Path("wary.py").write_text("def careful(obs): return 0")
    output = relive.evaluate("run=run episodes=8 controller=wary:careful trace=true")
    assert "cannot rank them" in output and omits(output, "scores higher in")


def test_an_environment_that_always_fails_stops_a_resumed_run_too(relive):
    relive.train(flaky(f"at:0,how:obs,training:{list(range(1, 30))}".replace(" ", "")), code=1)
    assert "step 9 is intact" in relive.train("resume=run", code=1)


def test_no_limit_lets_a_broken_environment_fail_for_ever(relive):
    command = flaky(f"at:0,how:obs,training:{list(range(1, 200))}".replace(" ", ""))
    assert "101 times in a row" in relive.train(f"{command} env.max_failures=1e9", code=1)


def test_learning_waits_for_a_first_sound_step(relive):
    relive.train(f"{flaky('at:1,training:[0,1]')} warmup=0 steps=5 env.max_failures=2")
    assert summary("run")["updates"] == 3
