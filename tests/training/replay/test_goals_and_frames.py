"""`memory=her` and `memory/storage=compressed`, in whole runs."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import SMALL, assert_resumes, assert_same_run, summary

from relive.memory import CompressedStorage, Memory
from relive.training.config.compose import compose
from relive.training.run import Run

SWITCHES = f"env=goal_envs:Switches memory=her {SMALL}"
PAYS = "domains.variants.one.kwargs.pay=1 domains.variants.ten.kwargs.pay=10"
PICTURES = f"env=toy_envs:Spaces env.kwargs.obs=rgb env.kwargs.action=discrete {SMALL}"


def test_hindsight_learns_goals_that_chance_does_not_reach(relive):
    command = (
        "env=goal_envs:Switches env.kwargs.count=10 steps=8000 schedule_steps=8000 warmup=200 "
        "agent.epsilon_steps=2000 agent.gamma=0.9 eval.every=0 eval.episodes=30"
    )
    relive.train(f"{command} memory=her out=her")
    assert summary("her")["eval_return"] > -7  # The best is about -4; without hindsight, -10.


@pytest.mark.parametrize(
    "options",
    [
        "memory/sampler=proportional memory/retention=reservoir memory/storage=shared n_step=3",
        f"{PAYS} num_envs=2 memory.hindsight.strategy=final",
        "load_buffer=source load_buffer_share=0.5 model=dyna model.updates=2 updates_per_train=1",
    ],
)
def test_hindsight_resumes_exactly(relive, options):
    relive.train(f"{SWITCHES} steps=40 out=source")
    assert_resumes(relive, f"{SWITCHES} memory.capacity=90 {options}", 114, 160)
    assert "Note: compute_reward" not in Path("whole/train.log").read_text()


def test_each_domain_is_relabelled_by_its_own_rule():
    run = Run(compose({"env": "goal_envs:Switches", "memory": "her"}, PAYS.split()))
    run.episodes.start()
    for action in range(40):
        (step,), _ = run.episodes.step(np.array([action % 4]))
        run.memory.add(*step, 0, None)
    batch = run.memory.sample(200)
    assert {*batch.reward[:100]} == {0, -1} and {*batch.reward[100:]} == {0, -10}


def test_a_wrapper_that_changes_the_rewards_gets_a_note(relive):
    output = relive.train(
        f"{SWITCHES} steps=60 env.wrappers=[{{_target_:toy_envs.Bonus,amount:5}}]"
    )
    assert output.count("hindsight's rewards are not the environment's") == 1


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("env=Pendulum memory=her", "memory=her needs a goal environment"),
        ("env=goal_envs:NoRule memory=her", "it has no compute_reward"),
        (f"{SWITCHES} memory.hindsight.strategy=episode", "'future' or 'final'"),
        ("env=Pendulum memory.hindsight.share=0.5", "needs memory=her"),
        (f"env=goal_envs:Wearing memory=her {SMALL}", "memory.hindsight.info=[wear]"),
        ("-m env=Pendulum memory=her,per", "memory=her needs a goal environment"),
        ("-m env=Pendulum memory=glob(h*)", "need a goal environment"),
    ],
)
def test_what_hindsight_cannot_take_is_refused_by_name(relive, command, words):
    assert words in relive.train(command, code=2)


def test_a_glob_leaves_out_what_the_environment_cannot_take(relive):
    relive.train(f"-m env=CartPole,goal_envs:Switches memory=glob(*er) {SMALL} steps=1 out=sweep")
    names = sorted(path.name for path in Path("sweep").glob("*_seed0"))
    assert [(name[:4], "_her_" in name) for name in names] == [
        ("Cart", False), ("goal", True), ("goal", False),
    ]  # fmt: skip


def test_compressed_frames_change_no_bit_of_a_run_and_resume(relive):
    command = f"{PICTURES} memory.capacity=40 n_step=2"
    assert_resumes(relive, f"{command} memory/storage=compressed", 55, 60)
    relive.train(f"{command} steps=60 out=plain")
    assert_same_run("plain", "whole")
    assert isinstance(Memory.load("whole").storage, CompressedStorage)
    assert "as they come" in Path("whole/train.log").read_text()
    assert "too small" in relive.train(f"env=CartPole {SMALL} steps=1 memory/storage=compressed")


def test_a_run_whose_frames_will_not_fit_stops_early(relive, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=1e9))
    command = f"{PICTURES} memory/storage=compressed memory.capacity=1e6 warmup=999"
    assert "a capacity of 1,000,000 needs" in relive.train(command, code=2)
