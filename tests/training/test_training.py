"""That agents learn, and that the loop does what its settings say."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import toy_envs
from helpers import IDLE, SMALL, curves, omits, summary, weights

from relive.memory import Memory
from relive.training import load_policy

WALK = f"env=toy_envs:Walk {SMALL}"


@pytest.mark.parametrize(
    ("command", "random_play", "learned"),
    [
        ("env=Pendulum memory=per steps=9000", -800, -300),
        ("env=Pendulum agent=td3 steps=9000", -800, -300),
        ("env=CartPole steps=14000", 50, 150),
        (
            "env=toy_envs:Spot steps=1000 warmup=200 batch_size=32 train_every=1 n_step=1 "
            "memory=ring eval.episodes=60",
            0.5,
            0.9,
        ),
    ],
)
def test_agents_learn(relive, command, random_play, learned):
    relive.train(f"{command} eval.every=0 out=run")
    assert curves("run")["train/return"][0][1] < random_play
    assert summary("run")["eval_return"] > learned


@pytest.mark.parametrize(
    ("terminated", "truncated", "value"), [(False, True, 10), (True, False, 1), (True, True, 1)]
)
def test_only_termination_ends_the_bootstrap(relive, terminated, truncated, value):
    relive.train(
        f"env=toy_envs:OneState env.kwargs={{terminated:{terminated},truncated:{truncated}}} "
        f"{SMALL} steps=1000 agent.gamma=0.9 agent.target_every=10 agent.lr=0.01 out=run"
    )
    assert curves("run")["train/q"][-1][1] == pytest.approx(value, rel=0.01)


@pytest.mark.parametrize(("num_envs", "steps"), [(1, 200), (3, 201), (7, 203)])
def test_updates_per_step_do_not_depend_on_the_number_of_environments(relive, num_envs, steps):
    relive.train(f"{WALK} num_envs={num_envs} train_every=4 updates_per_train=2 steps=200 out=run")
    assert (summary("run")["steps"], summary("run")["updates"]) == (steps, 2 * (50 - 12))
    data = Memory.load("run").dataset()
    linked, ended = data.next_ids >= 0, data.terminated | data.truncated
    following = np.searchsorted(data.ids, data.next_ids[linked])
    np.testing.assert_array_equal(data.obs[following], data.next_obs[linked])
    assert ended.any() and not (linked & ended).any()
    assert (linked | ended)[:-num_envs].all()


def test_each_option_of_replay_changes_learning(relive):
    options = [
        "", "n_step=3", "reward_clip=0.5", "priorities.newcomer=error", "priorities.recompute=true",
        "memory.sampler.beta_steps=100", "memory.sampler.beta=1", "memory.sampler.alpha=1",
    ]  # fmt: skip
    for i, option in enumerate(options):
        relive.train(f"{WALK} n_step=1 memory=per steps=120 {option} out={i}")
    assert len({weights(str(i))["q.online"].tobytes() for i in range(len(options))}) == len(options)
    assert abs(Memory.load("2").dataset().reward).max() >= 1  # Clipping leaves the buffer raw.


@pytest.mark.parametrize(
    ("keys", "same", "other"),
    [
        ("memory=per train_every=5", "error", "max"),
        ("memory=per train_every=4", "max", "error"),
        ("memory=per train_every=8 updates_per_train=2", "max", "error"),
        ("memory/retention=surprise memory.capacity=60 train_every=5", "max", "error"),
    ],
)
def test_new_transitions_get_their_own_error_if_they_would_fill_the_batches(
    relive, keys, same, other
):
    relive.train(f"{WALK} steps=160 {keys} out=auto")
    for name in (same, other):
        relive.train(f"{WALK} steps=160 {keys} priorities.newcomer={name} out={name}")
    auto, same, other = (weights(name)["q.online"].tobytes() for name in ("auto", same, other))
    assert auto == same != other


SPACES = [(name, "discrete") for name in list(toy_envs.OBSERVATIONS)[:-2]]
SPACES += [("nested", name) for name in ("lopsided", "matrix", "scalar", "integers", "multi")]
SPACES += [("gray", "lopsided"), ("discrete", "lopsided"), ("vector", "switches")]


@pytest.mark.parametrize(("obs", "action"), SPACES)
def test_every_ordinary_space_trains_resumes_and_loads(relive, obs, action):
    kwargs = f"+env.kwargs.obs={obs} +env.kwargs.action={action}"
    relive.train(f"env=toy_envs:Spaces {kwargs} {SMALL} priorities.newcomer=error steps=55 out=run")
    assert omits(relive.train("resume=run steps=60"), "could not be restored")
    assert summary("run")["engine"] == "fused"
    env, policy = toy_envs.Spaces(obs, action), load_policy("run")
    assert env.action_space.contains(policy(env.reset(seed=0)[0]))


def test_evaluation_can_be_cut_short_of_the_environments_own_time_limit(relive):
    output = relive.train(f"env=Pendulum {SMALL} steps=20 eval.time_limit=7 out=run")
    assert "cut at 7 steps. Set eval.time_limit" in output
    assert "2 evaluation episodes were cut at 7 steps" in relive.evaluate("run=run episodes=2")
    assert "cut at 60 steps. Set time_limit" in relive.evaluate("run=run episodes=1 time_limit=60")
    assert omits(relive.evaluate("run=run episodes=1 time_limit=200"), "cut at")


def test_a_sloppy_environment_is_recorded_faithfully(relive):
    output = relive.train(f"env=toy_envs:Sloppy {SMALL} steps=70 out=run")
    assert "cut at 50 steps" in output
    data = Memory.load("run").dataset()
    np.testing.assert_allclose(data.next_obs[:, 0] - data.obs[:, 0], 1, atol=1e-4)
    np.testing.assert_allclose(data.reward, 100 * data.action[:, 0], rtol=1e-5)


def test_a_users_environment_is_remembered_with_its_options(relive, monkeypatch):
    Path("maze_module.py").write_text(
        "import gymnasium, toy_envs\ngymnasium.register('Maze-v0', entry_point=toy_envs.Walk)"
    )
    wrappers = "env.wrappers=[{_target_:toy_envs:Bonus,amount:3}]"
    options = f"+env.kwargs.continuous=true env.time_limit=5 {wrappers}"
    relive.train(f"env=maze_module:Maze-v0 {options} {SMALL} steps=60 out=run")
    monkeypatch.chdir("run")
    relive.train("resume=. steps=70")
    relive.evaluate("run=. episodes=3")
    assert json.loads(Path("evaluation.json").read_text())["returns"] == [15, 15, 15]


def test_render_shows_training_and_evaluation(relive, monkeypatch):
    monkeypatch.setattr(toy_envs.Walk, "shown", 0)
    relive.train(f"{WALK} steps=60 num_envs=2 render=true out=run")
    assert toy_envs.Walk.shown == 30
    relive.evaluate("run=run episodes=1 render=true")
    assert toy_envs.Walk.shown > 30


def test_a_video_shows_the_first_episode(relive, monkeypatch):
    pytest.importorskip("imageio_ffmpeg")
    imageio = pytest.importorskip("imageio.v2")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    relive.train(f"env=CartPole {SMALL} steps=60 out=run")
    relive.evaluate("run=run episodes=1 video=true")
    with imageio.get_reader("run/evaluation.mp4") as video:
        assert video.count_frames() == json.loads(Path("run/evaluation.json").read_text())["mean"]


def test_evaluation_reports_the_policy_that_was_asked_for(relive):
    relive.train(f"env=CartPole {SMALL} steps=900 eval.every=100 checkpoint.every=300")
    (run,) = Path("outputs").iterdir()
    best = max((score, step) for step, score in curves(run)["eval/return"])[1]
    for option, step in [("", 900), ("checkpoint=best", best), ("checkpoint=600", 600)]:
        output = relive.evaluate(f"episodes=5 {option}")
        result = json.loads((run / "evaluation.json").read_text())
        assert result["step"] == step and len(result["returns"]) == 5
        assert result["mean"] == pytest.approx(np.mean(result["returns"]))
        assert result["std"] == pytest.approx(np.std(result["returns"]))
        assert f"Mean {result['mean']:.5g}" in output
    assert "last, 900, 600, 300, best" in relive.evaluate("checkpoint=5", code=2)


def test_a_buffer_starts_another_agent_with_another_memory(relive):
    relive.train(f"env=Pendulum {SMALL} memory=ring steps=120 out=source")
    command = f"env=Pendulum {SMALL} agent=td3 memory=per memory.capacity=90 load_buffer=source"
    output = relive.train(f"{command} warmup=100 steps=30 out=new")
    assert "Kept 90 of the 120" in output and summary("new")["updates"] == 20
    old, new = Memory.load("source").dataset(), Memory.load("new").dataset()
    np.testing.assert_array_equal(new.obs[:60], old.obs[60:])
    assert new.next_ids[59] == -1

    message = relive.train("env=CartPole load_buffer=source out=other", code=2)
    assert (
        "observation space" in message and str(gym.make("Pendulum-v1").observation_space) in message
    )
    assert "Waited 0.2 s" in relive.train(f"{WALK} load_buffer=no load_buffer_timeout=0.2", code=2)
    assert not Path("other").exists()


@pytest.mark.parametrize("agent", ["dqn", "ddpg"])
@pytest.mark.parametrize("rare", [-1e4, 1e4])
def test_returns_have_one_step_after_a_rare_penalty_but_not_after_a_rare_prize(relive, agent, rare):
    env = f"env=toy_envs:Ledge +env.kwargs.continuous={agent == 'ddpg'} +env.kwargs.rare={rare}"
    output = relive.train(f"{env} agent={agent} {IDLE} steps=70 log.every=70 out=run")
    ((_, steps),) = curves("run")["memory/effective_n_step"]
    assert steps == 1 if rare < 0 else steps > 2
    assert "after a rare heavy penalty (n_step)" in output


@pytest.mark.parametrize(("obs", "size"), [("vector", 128), ("gray", 32)])
def test_batches_of_images_are_smaller(relive, obs, size):
    idle = IDLE.replace("batch_size=16", "").replace("warmup=50", "")
    relive.train(f"env=toy_envs:Spaces +env.kwargs.obs={obs} {idle} warmup=130 steps=131 out=run")
    assert Memory.load("run").table.replays.sum() == size


@pytest.mark.parametrize(("sampler", "clipped"), [("proportional", True), ("lap", False)])
def test_a_huge_penalty_keeps_its_priority_only_with_lap(relive, sampler, clipped):
    env = "env=toy_envs:Ledge +env.kwargs.rare=-1e4"
    relive.train(f"{env} {IDLE} memory/sampler={sampler} steps=120 out=run")
    assert (Memory.load("run").table.errors.max() <= 1) == clipped
