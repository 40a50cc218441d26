"""Environments of which there is only one, and runs that are never evaluated."""

import numpy as np
import pytest
import toy_envs
from helpers import SMALL, assert_resumes, summary

from relive.memory import Memory


@pytest.fixture(autouse=True)
def closed_rig(monkeypatch):
    monkeypatch.setattr(toy_envs.Rig, "opened", 0)
    yield
    assert not toy_envs.Rig.is_open


def test_a_second_instance_that_fails_names_the_key(relive):
    assert "eval.share_env=true" in relive.train(f"env=toy_envs:Rig {SMALL}", code=2)


@pytest.mark.parametrize("words", ["eval.share_env=true eval.every=20", "eval.episodes=0"])
def test_hardware_is_opened_once(relive, words):
    relive.train(f"env=toy_envs:Rig {SMALL} {words} steps=60 out=run")
    assert toy_envs.Rig.opened == 1 and summary("run")["steps"] == 60
    assert "Mean" in relive.evaluate("run=run episodes=2")


def test_a_shared_evaluation_truncates_the_episode_and_stores_nothing_false(relive):
    relive.train(f"env=toy_envs:OneWorld {SMALL} eval.share_env=true eval.every=40 steps=100 out=r")
    data = Memory.load("r").dataset()
    np.testing.assert_array_equal(data.next_obs, data.obs + 1)
    assert (np.flatnonzero(data.truncated) + 1).tolist() == [30, 40, 70, 80]
    assert "eval.share_env" in relive.train("resume=r eval.share_env=false", code=2)


@pytest.mark.parametrize("stop", [80, 87])
def test_a_shared_run_resumes_to_the_same_bits(relive, stop):
    command = f"env=toy_envs:Walk {SMALL} eval.share_env=true eval.every=40 memory=ring n_step=3"
    assert_resumes(relive, command, stop, 130)


def test_runs_without_evaluation_have_no_score(relive):
    assert "finished" in relive.train(f"-m env=CartPole {SMALL} eval.episodes=0 steps=9 out=all")
    assert "not evaluated" in relive.evaluate("run=all", code=2)
    relive.train(f"env=CartPole {SMALL} steps=9 out=run")
    relive.train("resume=run steps=20 eval.episodes=0")
    assert summary("run")["eval_return"] is None


def test_a_domain_that_cannot_be_opened_leaves_no_other_open(relive):
    with pytest.raises(OSError, match="busy"):
        relive.train(f"env=toy_envs:Rig {SMALL} eval.episodes=0 domains.variants={{a:{{}},b:{{}}}}")
