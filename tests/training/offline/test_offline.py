"""Runs that learn from logs alone: what they deliver, and that all else works for them too."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    IDLE,
    ROOT,
    assert_resumes,
    curves,
    python_blocks,
    saved_settings,
    summary,
    weights,
)
from plants import COLUMNS, NOTED, QUICK, Slide, Switch, lazy, log, timid
from test_docs import commands

from relive.agents import DQN, TD3
from relive.agents.constraints import constrained
from relive.common.errors import UsageError
from relive.memory import Batch, Memory
from relive.training import load_policy, train, trainer
from relive.training.offline import variety
from relive.training.replay.held_out import HeldOut, excerpt

FROM_LOG = f"{QUICK} load_buffer=log.csv {COLUMNS}"
XS = np.linspace(-1.9, 1.9, 20, dtype=np.float32)[:, None]


@pytest.fixture(autouse=True)
def logs(relive, monkeypatch):
    monkeypatch.setattr(variety, "_UPDATES", 500)
    monkeypatch.setattr(trainer, "_SETTLING_UPDATES", 500)
    log().to_csv("log.csv")


def score(relive, run, env):
    relive.evaluate(f"run={run} env=plants:{env} episodes=30")
    (report,) = Path(run).glob("evaluation*.json")
    return json.loads(report.read_text())["mean"]


@pytest.mark.parametrize(
    ("controller", "env", "keys"),
    [(timid, "Slide", ""), (lazy, "Switch", "columns.discrete=true")],
)
def test_varied_logs_give_a_better_policy_and_exact_ones_a_copy(relive, controller, env, keys):
    (frame := log(controller, 0.3, 300)).to_csv("log.csv")
    relive.train(f"{FROM_LOG} {keys} steps=2000 out=varied")
    found, logged, true = (
        summary("varied")["offline"],
        frame.pay.sum() / 300,
        score(relive, "varied", env),
    )
    assert logged < -6 and true > logged + 2 and not found["copy"]
    assert found["policy_return"] > found["controller_return"] + 2 * found["gain_error"]
    assert curves("varied")["offline/distance"] == [(2000, pytest.approx(found["distance"]))]

    (frame := log(controller, 0, 300)).to_csv("log.csv")
    assert "cannot show better actions" in relive.train(f"{FROM_LOG} {keys} steps=2000 out=exact")
    actions, rng = load_policy("exact").batch(XS).ravel(), np.random.default_rng(0)
    assert actions == pytest.approx([controller(x, rng, 0) for x in XS[:, 0]], abs=0.03)
    assert frame.push.min() <= load_policy("exact")([1e6]) <= frame.push.max()

    command = f"env=plants:{env} load_agent=exact load_buffer=exact steps=4000 eval.every=250"
    relive.train(f"{command} constraint.fade_steps=3000 eval.episodes=20 out=online")
    first, *_, last = curve = summary("online")["eval_curve"]
    assert min(curve[:4]) > first - 1 and last > first + 3


def test_a_controllers_hidden_state_does_not_pass_for_variety(relive):
    frame = log(noise=0, episodes=200)
    drift = np.random.default_rng(0).uniform(-0.5, 0.5, 200).repeat(10)
    frame.assign(push=frame.push + drift).to_csv("log.csv")
    output = relive.train(f"{FROM_LOG} steps=200")
    assert "is a copy" in output and "Try agent.recurrent=true" in output


@pytest.mark.parametrize(
    "keys",
    [
        "memory=per env.stack=2",
        "agent=sac memory/sampler=rank env=plants:Slide eval.episodes=1",
        "agent=rainbow columns.discrete=true",
        "agent.recurrent=true agent.sequence_length=4 agent.burn_in=1 agent.state_size=8",
    ],
)
def test_it_resumes_exactly_without_its_file(relive, keys, monkeypatch):
    log(lazy if "discrete" in keys else timid).to_csv("log.csv")

    def train_and_forget(line, train=relive.train):
        if "resume" in line:
            Path("log.csv").unlink()
        return train(line)

    monkeypatch.setattr(relive, "train", train_and_forget)
    assert_resumes(relive, f"{FROM_LOG} {keys}", 21, 40)
    assert summary("parts")["offline"] == summary("whole")["offline"]
    assert (summary("parts")["updates"], summary("parts")["engine"]) == (40, "fused")


def test_an_intricate_controller_does_not_pass_for_variety(relive):
    log(lambda x, *_: np.sin(40 * x) / 3, episodes=300).to_csv("log.csv")
    assert "is a copy" in relive.train(f"{FROM_LOG} steps=2 agent.engine=torch")


def test_an_actor_that_is_stuck_at_the_wrong_bound_comes_back():
    options = TD3.Options(hidden=[8], lr=0.05, actor_delay=1)
    agent = constrained(TD3, 0, None)(Slide.observation_space, Slide.action_space, options)
    agent.actor.online.layers[-1].bias.data.fill_(15)  # Where the slope of tanh rounds to 0.
    ones = np.ones(20, np.float32)
    for _ in range(80):
        agent.update(Batch(XS, -ones[:, None], ones, XS, ones, ones, np.arange(20)))
    assert agent.policy(XS).max() < -0.99


def test_growing_td_errors_do_not_feed_conservative_q_learning():
    ones, losses = np.ones(20, np.float32), []
    for usual_error in (0.5, 30, 3000):
        options = DQN.Options(hidden=[8])
        agent = constrained(DQN, 1.5, None)(Switch.observation_space, Switch.action_space, options)
        agent.variety.fill_(0.3)
        agent.usual_error.fill_(usual_error)
        batch = Batch(XS, np.zeros(20, np.int64), ones, XS, ones, ones, np.arange(20))
        losses.append(agent.update(batch).metrics["loss/constraint"])
    assert 10 * losses[0] < losses[1] == pytest.approx(losses[2])


def test_an_agent_that_escapes_the_constraint_is_stopped(relive):
    error = relive.train(f"{FROM_LOG} agent=plants:Unbound agent.engine=torch steps=2", 1)
    assert "without actor_loss" in error


def test_an_environment_only_scores(relive):
    command = f"{FROM_LOG} steps=40 agent.engine=torch constraint.reach=null env=plants:Slide"
    relive.train(f"{command} eval.every=10 eval.episodes=2 out=scored")
    relive.train(f"{command} eval.episodes=0 out=blind")
    np.testing.assert_equal(weights("scored"), weights("blind"))
    assert len(summary("scored")["eval_curve"]) == 4 and len(Memory.load("scored")) == 180
    assert not Path("scored/best.safetensors").exists()


@pytest.mark.parametrize(
    "keys",
    [
        "warmup=9", "num_envs=2", "model=dyna", "load_buffer_share=0.5", "agent.sigma=0.2",
        "eval.episodes=1", "+env.kwargs.size=2", "eval.stop_at=0 env=plants:Slide",
        "columns.discrete=true env=plants:Slide", "offline=false",
    ],
)  # fmt: skip
def test_what_could_have_no_effect_is_refused(relive, keys):
    key = keys.lstrip("+").partition("=")[0].removesuffix(".size").replace("offline", "env=")
    assert key in relive.train(f"{FROM_LOG} {keys}", 2)


@pytest.mark.parametrize("env", ["Slide", "Switch"])
def test_it_learns_from_whatever_can_be_loaded(relive, env, monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    relive.train(f"env=plants:{env} {IDLE} steps=40 out=run")
    for target in ("run.npz", "minari:run-v0"):
        relive.evaluate(f"run=run export={target}")
    data = Memory.load("run").dataset()
    for at, source in enumerate(("run", "run.npz", "minari:run-v0")):
        keys = "constraint.reach=null agent.engine=torch steps=2"
        relive.train(f"{QUICK} {keys} load_buffer={source} out=from{at}")
        np.testing.assert_equal((memory := Memory.load(f"from{at}")).dataset()[:6], data[:6])
        if env == "Switch":
            assert memory.action_space == load_policy("run").action_space
        else:
            assert memory.action_space.high == data.action.max() < 1


def test_a_data_frame_from_python():
    columns = {"observation": ["x"], "action": ["push"], "reward": "pay", "time": "time"}
    keys = {"offline": True, "columns": columns, "steps": 2, "agent.engine": "torch", "out": "run"}
    result = train(settings=keys | {"load_buffer": log()}, quiet=True)
    assert Slide.action_space.contains(result.policy([0.5])) and len(Memory.load("run")) == 199
    assert train(settings=keys | {"load_buffer": log()}, quiet=True).summary == result.summary
    with pytest.raises(UsageError, match="cannot change load_buffer"):
        train(settings=keys | {"load_buffer": log(noise=0.1)}, quiet=True)


def test_a_sweep_over_logs(relive, no_figures):
    log(noise=0.1).to_csv("other.csv")
    command = f"-m {QUICK} load_buffer=log.csv,other.csv {COLUMNS}"
    command += " steps=4 agent.engine=torch out=sweep"
    relive.train(command)
    assert "of which 0 are still" in relive.train(command)
    found = {Path(saved_settings(run)["load_buffer"]).name for run in Path("sweep").glob("none*")}
    assert found == {"log.csv", "other.csv"}


@pytest.mark.parametrize(("streams", "length"), [(1, 5000), (3, 25)])
def test_a_tenth_is_held_out_in_whole_episodes_or_stretches(streams, length):
    memory, rows = Memory(3000, Slide.observation_space, Slide.action_space, 0), np.arange(3000)
    obs, ends = rows[:, None], rows // streams % length == length - 1
    memory.extend(obs, 0 * obs, rows, obs + streams, ends, 0 * ends, rows % streams)
    found = excerpt(memory)
    assert sorted(found.slots) == rows.tolist() and found.is_divided == (length > 150)
    assert (np.delete(np.diff(found.slots), found.starts[1:] - 1) == streams).all()
    batch = HeldOut(memory).sample(3000)
    assert sorted(batch.reward[batch.weight < 1e-9]) == sorted(found.slots[:300])
    assert found.held_out_steps == 300


def test_the_manual_leads_from_a_csv_file_to_an_onnx_policy(relive):
    writing, acting = python_blocks("docs/offline.md")
    exec(writing, names := {})
    training, exporting, _ = commands((ROOT / "docs/offline.md").read_text())
    assert "In 10 held-out episodes" in relive("train", [*training[1], "steps=1500"], 0)
    relive(*exporting, 0)
    exec(acting, names)
    assert 58 < names["valve"].item() < 100  # The logged controller would open it to 52.5.


def test_an_online_run_refuses_a_constraint_that_never_fades(relive):
    assert "constraint.fade_steps" in relive.train("env=CartPole constraint.reach=1.5", code=2)


def test_an_instance_scores_an_offline_run_as_its_class_does():
    columns = {"observation": ["x"], "action": ["push"], "reward": "pay", "episode": "run"}
    keys = {"offline": True, "load_buffer": log(), "columns": columns, "steps": 60}
    found = [train(env, keys | {"eval.every": 20}, quiet=True) for env in (Slide, Slide())]
    assert found[0].summary["eval_curve"] == found[1].summary["eval_curve"]
    assert found[0].summary["offline"] == found[1].summary["offline"]


def test_logs_that_came_stacked_are_scored_and_taken_online_with_that_stack(relive):
    relive.train(f"env=plants:Slide env.stack=2 {IDLE} agent=td3 steps=200 out=source")
    relive.train(f"{QUICK} load_buffer=source steps=20 out=run")
    assert -40 < score(relive, "run", "Slide") < 0
    relive.train("env=plants:Slide load_agent=run load_buffer=run steps=5 out=online")
    assert saved_settings("online")["env"]["stack"] == 2


def test_the_hook_gets_the_assessment(relive):
    relive.train(f"{FROM_LOG} steps=20 agent.engine=torch log.hook=plants:note out=run")
    step, found = NOTED[-1]
    assert (step, found["offline/distance"]) == (20, summary("run")["offline"]["distance"])
