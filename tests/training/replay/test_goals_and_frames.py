"""`memory=her` and `memory/storage=compressed`, in whole runs."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import SMALL, assert_resumes, assert_same_run, compose, summary

from relive.agents.reward_statistics import RewardStats
from relive.common.state import load_tensors
from relive.memory import CompressedStorage, Memory
from relive.training.checkpoints.checkpoint import AGENT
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


@pytest.mark.parametrize(("pay", "cost"), [(1000, 0), (0.001, 0), (1000, 0.01)])
def test_a_prize_that_only_hindsight_has_seen_sets_the_scale_of_rewards(relive, pay, cost):
    env = f"env=goal_envs:Prize env.kwargs={{count:20,pay:{pay},cost:{cost}}}"
    relive.train(f"{env} memory=her {SMALL} steps=80 out=run")
    assert Memory.load("run").dataset().reward.max() <= 0
    rewards = RewardStats(True, True)
    rewards.restore(load_tensors(next(Path("run").rglob(AGENT)), "agent")["statistics"][1])
    assert rewards.scale == pytest.approx(pay, rel=0.05)


def test_each_domain_is_relabelled_by_its_own_rule():
    run = Run(compose({"env": "goal_envs:Switches", "memory": "her"}, PAYS.split()))
    run.episodes.start()
    for action in range(40):
        run.episodes.send(np.array([action % 4]))
        (step,), _ = run.episodes.receive()
        run.memory.add(*step, 0, None, None)
    batch = run.memory.sample(200)
    assert {*batch.reward[:100]} == {0, -1} and {*batch.reward[100:]} == {0, -10}


@pytest.mark.parametrize("stack", [1, 3])
@pytest.mark.parametrize("flatten", [False, True])
@pytest.mark.parametrize("env", ["Switches", "Guarded"])
def test_goals_are_found_in_stacks_in_flat_observations_and_beside_masks(env, flatten, stack):
    changes = f"env.stack={stack} env.flatten={flatten} memory.hindsight={{share:1,strategy:final}}"
    run = Run(compose({"env": f"goal_envs:{env}", "memory": "her"}, changes.split()))
    run.episodes.start()
    ended = {}
    while not ended:
        run.episodes.send(np.array([len(run.memory)]))
        (step,), ended = run.episodes.receive()
        run.memory.add(*step, 0, None, None)
    reached = run.form.split(run.memory.dataset().next_obs)[0]["achieved_goal"]
    batch, final = run.memory.sample(40), reached[-1].reshape(stack, 4)[-1]
    for obs in (batch.obs, batch.next_obs):
        assert (run.form.split(obs)[0]["desired_goal"] == final).all()
    last = batch.action == len(run.memory) - 1
    assert (batch.reward == last - 1).all() and ((batch.discount == 0) == last).all()
    assert not last.all()


def test_named_numbers_of_info_are_kept_used_exported_and_loaded(relive):
    command = f"env=goal_envs:Wearing memory=her memory.hindsight.info=[wear] num_envs=2 {SMALL}"
    assert_resumes(relive, command, 62, 80)
    relive.evaluate("run=whole export=data.npz")
    relive.train(f"{command} load_buffer=data.npz steps=2 out=loaded")
    for run, size in (("whole", 80), ("loaded", 82)):
        data = Memory.load(run).dataset()
        assert len(data.ids) == size and (data.extras["wear"] == data.action / 8).all()
    for key in ("label", "absent"):
        assert f"names {key}," in relive.train(f"{SWITCHES} memory.hindsight.info={key}", code=1)


def test_a_compute_terminated_that_is_not_implemented_counts_as_absent(relive):
    relive.train(f"env=goal_envs:Unfinished memory=her {SMALL} steps=60 out=run")
    assert summary("run")["updates"] > 0


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("env=Pendulum memory=her", "memory=her needs a goal environment"),
        ("env=goal_envs:NoRule memory=her", "it has no compute_reward"),
        (f"{SWITCHES} memory.hindsight.strategy=episode", "'future' or 'final'"),
        ("env=Pendulum memory.hindsight.share=0.5", "needs memory=her"),
        (f"env=goal_envs:Wearing memory=her {SMALL}", "memory.hindsight.info=[wear]"),
        (f"{SWITCHES} env.wrappers=[{{_target_:toy_envs.Bonus,amount:5}}]", "step that paid"),
        (f"env=goal_envs:Unpaid memory=her {SMALL}", "compute_reward is not implemented"),
        (f"{SWITCHES} model=dyna memory.hindsight.info=[wear]", "cannot imagine"),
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
    command = f"{PICTURES} memory/storage=compressed memory.capacity=1e6 warmup=999 steps=200"
    assert "a capacity of 1,000,000 needs" in relive.train(command, code=2)
