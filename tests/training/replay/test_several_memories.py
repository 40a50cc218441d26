"""Domains, a model memory and a fixed memory, in whole runs."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import ROOT, SMALL, assert_resumes, assert_same, assert_same_run, curves, summary

from relive.memory import Memory

WALK = f"env=toy_envs:Walk {SMALL}"
PAID = " ".join(
    f"domains.variants.{name}.wrappers=[{{_target_:toy_envs.Bonus,amount:{amount}}}]"
    for name, amount in (("one", 1), ("two", 2))
)
"""Domains whose every reward tells which it is."""
DYNA = (
    "model=dyna model.every=30 model.updates=5 model.rollouts=20 model.capacity=150 "
    "updates_per_train=1"
)


@pytest.mark.parametrize(
    "options",
    [
        f"{PAID} memory=per num_envs=2 n_step=3",
        f"{PAID} domains.every=90 domains.label=true memory/retention=surprise",
        f"{PAID} domains.every=130 domains.memory=shared",
        f"{DYNA} memory=per n_step=2",
        f"{DYNA} env.kwargs.continuous=true agent=ddpg {PAID} domains.label=true",
        "load_buffer=source load_buffer_share=0.5 memory=per",
        f"load_buffer=source load_buffer_share=0.25 {DYNA} {PAID}",
    ],
)
def test_each_resumes_exactly_with_unbroken_curves(relive, options):
    relive.train(f"{WALK} steps=80 out=source")
    logs = "log.every=50 log.diagnostics_every=50 eval.every=100"
    assert_resumes(relive, f"{WALK} memory.capacity=70 {logs} {options}", 100, 200)
    ours, theirs = curves("parts"), curves("whole")
    del ours["speed/steps_per_second"], theirs["speed/steps_per_second"]
    assert ours == theirs


def test_domains_in_sequence_fill_their_own_memories_and_have_their_own_curves(relive):
    relive.train(f"{WALK} {PAID} domains.every=100 steps=260 log.diagnostics_every=20 out=run")
    one, two = (Memory.load("run", name).dataset() for name in ("one", "two"))
    assert one.reward.tolist() == [1] * 100 and two.reward.tolist() == [2] * 160
    assert one.truncated[-1] and one.next_ids[-1] == -1
    found = {tag: dict(points) for tag, points in curves("run").items()}
    assert found["memory/one/batch_share"][100] == 1 and found["memory/one/batch_share"][200] == 0.5
    assert found["eval/return/two"][260] == 2 * found["eval/return/one"][260]
    assert "train/return/two" in found
    relive.evaluate("run=run episodes=2")
    domains = json.loads(Path("run/evaluation.json").read_text())["domains"]
    assert domains["two"]["mean"] == 2 * domains["one"]["mean"] > 0
    with pytest.raises(ValueError, match="one, two"):
        Memory.load("run")


def test_domains_together_take_turns_and_can_be_labelled(relive):
    command = f"{WALK} {PAID} domains.memory=shared domains.label=true num_envs=2 steps=300"
    relive.train(f"{command} out=run")
    data = Memory.load("run").dataset()
    assert 100 < (data.reward == 1).sum() < 200
    np.testing.assert_array_equal(data.obs[:, 2:], np.eye(2)[data.reward.astype(int) - 1])
    relive.train(f"{command} subprocesses=true out=apart")
    assert_same_run("run", "apart")


def test_the_shipped_domains_and_a_file_saved_on_windows(relive):
    command = f"env=Pendulum {SMALL} steps=60"
    relive.train(f"{command} domains=gravities domains.every=20 out=shipped")
    text = (ROOT / "configs/domains/gravities.yaml").read_text().replace("6000", "2e1")
    for encoding in ("utf-8-sig", "utf-16"):
        Path("mine.yaml").write_text(text, encoding, newline="\r\n")
        relive.train(f"{command} domains=mine.yaml out={encoding}")
        assert_same_run("shipped", encoding)


def test_a_buffer_of_domains_loads_by_name_or_all_together(relive):
    relive.train(f"{WALK} {PAID} domains.every=40 steps=100 out=source")
    relive.train(f"{WALK} {PAID} load_buffer=source steps=1 out=same")
    assert [len(Memory.load("same", name)) for name in ("one", "two")] == [41, 60]
    assert "Kept 100 of the 100" in relive.train(f"{WALK} load_buffer=source steps=1 out=plain")
    assert "load_buffer_share" in relive.train(f"{WALK} {PAID} load_buffer=plain", code=2)


def test_fixed_data_keeps_its_share_and_is_never_overwritten(relive):
    relive.train(f"{WALK} steps=80 out=source")
    relive.train(
        f"{WALK} load_buffer=source load_buffer_share=0.5 memory.capacity=30 steps=99 out=a"
    )
    shutil.rmtree("source")
    relive.train("resume=a steps=200")
    assert len(Memory.load("a")) == 30 and Memory.load("a", "loaded").table.arrivals == 80
    assert curves("a")["memory/loaded/batch_share"][-1] == (200, 0.5)
    assert summary("a")["updates"] == 200
    relive.train(f"{WALK} load_buffer=a memory.capacity=31 steps=1 out=b")
    np.testing.assert_array_equal(
        Memory.load("b").dataset().obs[:30], Memory.load("a").dataset().obs
    )


def test_the_model_learns_from_fixed_data_too(relive):
    relive.train(f"{WALK} steps=80 out=source")
    relive.train(
        f"{WALK} {DYNA} model.every=5 load_buffer=source load_buffer_share=0.5 steps=5 out=a"
    )
    assert len(Memory.load("a", "model")) >= 20


def test_the_model_learns_the_pendulum_and_imagines_true_steps(relive):
    relive.train(f"env=Pendulum {SMALL} {DYNA} model.every=400 model.updates=400 steps=800 out=run")
    errors = curves("run")["model/obs_error"]
    assert 0 < errors[-1][1] < 0.05
    dream, env = Memory.load("run", "model").dataset(), gym.make("Pendulum-v1").unwrapped
    gaps = []
    for (cos, sin, speed), action, next_obs in zip(
        dream.obs, dream.action, dream.next_obs, strict=True
    ):
        env.state = np.array([np.arctan2(sin, cos), speed])
        gaps.append(abs(env.step(action)[0] - next_obs).max())
    assert np.median(gaps) < 0.05
    assert dream.truncated.mean() == pytest.approx(0.25, abs=0.1)


def test_the_model_never_sees_what_is_held_out_and_predicts_terminations(relive, monkeypatch):
    from relive.agents.dynamics import Dynamics

    seen = {"fit": set(), "errors": set()}
    for name, rows in seen.items():
        original = getattr(Dynamics, name)
        monkeypatch.setattr(
            Dynamics,
            name,
            lambda model, data, *more, rows=rows, original=original: (
                rows.update(map(bytes, data.obs)) or original(model, data, *more)
            ),
        )
    options = "model.every=300 model.updates=300 model.rollouts=200 model.capacity=1000"
    relive.train(f"env=CartPole {SMALL} {DYNA} {options} memory.capacity=500 steps=900 out=run")
    assert 50 < len(seen["errors"]) < 130 and not seen["fit"] & seen["errors"]
    dream = Memory.load("run", "model").dataset()
    assert dream.terminated.any() and (abs(dream.next_obs[dream.terminated, 2]) > 0.15).all()


def test_imagined_transitions_never_pass_for_real(relive):
    relive.train(f"{WALK} {DYNA} steps=100 out=run")
    assert "Kept 100 of the 100" in relive.train(f"{WALK} load_buffer=run steps=1")
    relive.evaluate("run=run export=real.npz")
    np.testing.assert_array_equal(
        np.load("real.npz")["rewards"], Memory.load("run").dataset().reward
    )
    Memory.load("run", "model").save("copy")
    assert_same(Memory.load("copy").dataset(), Memory.load("run", "model").dataset())
    for source in ("copy", "run/checkpoints/step_000000100/memory.model"):
        assert "imagined" in relive.train(f"{WALK} load_buffer={source}", code=2)
        assert "imagined" in relive.evaluate(f"run={source} export=dream.npz", code=2)
    assert "imagined" in relive.evaluate("run=run memory=model export=dream.npz", code=2)
