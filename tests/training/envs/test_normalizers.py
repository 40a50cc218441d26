"""Gymnasium's normalizing wrappers give true scores."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from helpers import SMALL, assert_resumes, curves, summary
from toy_envs import Bonus, Walk

from relive.memory import Memory
from relive.training import evaluate, load_policy, train
from relive.training.envs.normalizers import RawCheck

OBS, REWARD = "gymnasium.wrappers.NormalizeObservation", "gymnasium.wrappers.NormalizeReward"
WALK = f"env=toy_envs:Walk +env.kwargs.continuous=true {SMALL}"
QUICK = {"agent.hidden": [8], "warmup": 20, "steps": 40, "eval.episodes": 1, "batch_size": 8}


def far(env):
    space = gym.spaces.Box(-np.inf, np.inf, (2,))
    return wrappers.TransformObservation(env, lambda obs: 1000 + 50 * obs, space)


def clipped(env):
    return wrappers.TransformObservation(env, lambda obs: obs.clip(-1, 1), env.observation_space)


def squared(env):
    return wrappers.TransformObservation(env, np.square, env.observation_space)


@pytest.mark.parametrize(
    "more",
    [
        "num_envs=2",
        "eval.share_env=true eval.every=25",
        "domains.variants={a:{},b:{}} domains.label=true env.stack=2 domains.every=40",
    ],
)
def test_a_run_resumes_exactly(relive, more):
    assert_resumes(relive, f"{WALK} env.wrappers=[{OBS},{REWARD}] {more}", 72, 100)
    assert summary("whole")["eval_return"] == summary("parts")["eval_return"]


def test_the_statistics_settle_and_a_run_resumes_across_that_step(relive):
    command = f"{WALK} env.wrappers=[{OBS},{REWARD}] train_every=50"
    assert_resumes(relive, command, 503, 600)
    saved = load_policy("whole").statistics
    assert [round(x["count"]) for x in saved] == pytest.approx([500, 500], abs=1)


def test_returns_are_in_the_environments_own_reward(relive):
    bonus = "{_target_:toy_envs:Bonus,amount:3}"
    relive.train(f"{WALK} env.time_limit=5 env.wrappers=[{bonus},{REWARD}] steps=60 out=run")
    relive.evaluate("run=run episodes=2")
    assert curves("run")["train/return"] == [(60, 15)] and summary("run")["eval_return"] == 15
    assert json.loads(Path("run/evaluation.json").read_text())["returns"] == [15, 15]
    assert Memory.load("run").dataset().reward == pytest.approx(3)


@pytest.mark.parametrize("outer", [lambda env: env, clipped, wrappers.FlattenObservation])
def test_the_policy_takes_raw_observations_and_scores_as_evaluate_does(relive, outer):
    def make():
        return outer(wrappers.NormalizeObservation(far(Walk(continuous=True))))

    result = train(make, QUICK | {"env.stack": 2, "agent.normalize_obs": False}, quiet=True)
    policy = load_policy(result.folder)
    assert policy.statistics[0]["mean"] == pytest.approx([1000, 1000], abs=200)
    raw, wrapped = (
        wrappers.FrameStackObservation(env, 2) for env in (far(Walk(continuous=True)), make())
    )
    other = policy.for_env(wrapped)
    for seed in range(5):
        ours, theirs = policy(raw.reset(seed=seed)[0]), other(wrapped.reset(seed=seed)[0])
        assert ours == pytest.approx(theirs, abs=1e-4) and abs(ours[0]) < 1.9
        assert ours == other.for_env(raw)(raw.reset(seed=seed)[0])
    normalized = wrapped.reset(seed=0)[0]
    with pytest.raises(ValueError, match=r"policy\.for_env\(env\)"):
        policy(normalized)
    assert policy.for_raw_observations()(normalized) in raw.action_space
    few, many = (evaluate(result.folder, env=make, episodes=n, quiet=True) for n in (1, 3))
    assert few["returns"] == many["returns"][:1]


@pytest.mark.parametrize("in_settings", [False, True])
def test_evaluate_scores_the_same_with_and_without_the_wrapper(relive, in_settings):
    def plain():
        return gym.make("Pendulum-v1", max_episode_steps=20)

    def wrapped():
        return wrappers.NormalizeObservation(plain())

    settings = QUICK | {"agent.engine": "torch", "env.wrappers": [OBS] * in_settings}
    result = train(plain if in_settings else wrapped, settings, quiet=True)
    scores = [evaluate(result.folder, env=x, episodes=2, quiet=True) for x in (plain, wrapped)]
    assert scores[0]["returns"] == pytest.approx(scores[1]["returns"], rel=1e-5)
    assert result.policy([1, 0, 8]) in plain().action_space
    with pytest.raises(ValueError, match="for_env"):  # No cosine is that large.
        result.policy([2, 0, 1])


@pytest.mark.parametrize(
    ("mean", "std", "bound", "raw", "normalized"),
    [
        ([300, 0.5], [2, 0.3], np.inf, [[310, 0]], [1, 1]),
        ([0, 0], [1e-3, 1e-3], np.inf, [[5e-3, 0]], [1, -1]),
        ([0, 0, 0], [1, 1, 4e-4], np.inf, [[0, 0, 1]], None),  # A contact that seldom fires.
        ([100], [3], np.inf, [[100], [50], [9], [0]], None),  # A distance that the policy closes.
        ([0], [2], 1, [[4]], None),  # The environment ignores its bounds.
    ],
)
def test_unusual_raw_observations_are_told_from_normalized_ones(mean, std, bound, raw, normalized):
    check = RawCheck(np.array([mean, std], float), np.outer([-bound, bound], np.ones(len(mean))))
    assert [check(obs) for obs in raw] == [None] * len(raw)
    if normalized:
        with pytest.raises(ValueError, match="for_env"):
            check(normalized)


def test_wrappers_that_no_file_can_hold_are_said_to_be_needed(relive, capsys):
    env = squared(wrappers.NormalizeReward(wrappers.NormalizeObservation(Bonus(Walk(), 1))))
    result = train(env, QUICK)
    assert "for_env" in capsys.readouterr().out
    assert type(env.env.env) is wrappers.NormalizeObservation and env.env.update_running_mean
    with pytest.raises(ValueError, match="with those wrappers"):
        result.policy.for_env(Walk())
    with pytest.raises(ValueError, match="not those of the run"):
        result.policy.for_env(wrappers.NormalizeObservation(Walk()))


def test_a_plain_wrapper_that_may_change_observations_is_needed_too(relive):
    class Negated(gym.Wrapper):
        def reset(self, **kwargs):
            return -self.env.reset(**kwargs)[0], {}

    assert train(Negated(wrappers.NormalizeObservation(Walk())), QUICK).policy.needs_wrappers


def test_the_stored_reward_is_the_original_whatever_the_epsilon(relive):
    result = train(wrappers.NormalizeReward(Bonus(Walk(), 3), epsilon=4), QUICK, quiet=True)
    assert Memory.load(result.folder).dataset().reward == pytest.approx(3)


def test_a_loaded_agent_brings_its_statistics(relive):
    relive.train(f"{WALK} env.wrappers=[{OBS}] steps=60 out=first")
    relive.train(f"{WALK} env.wrappers=[{OBS}] steps=5 load_agent=first out=second")
    counts = [load_policy(run).statistics[0]["count"] for run in ("first", "second")]
    assert counts[1] == pytest.approx(counts[0] + 6)
