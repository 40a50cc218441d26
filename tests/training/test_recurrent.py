"""Runs with `agent.recurrent=true`."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import yaml
from gymnasium.spaces import Box, Dict, Discrete
from helpers import (
    IDLE,
    SMALL,
    assert_resumes,
    assert_same_run,
    compose,
    omits,
    python_blocks,
    summary,
)

from relive.training import load_policy

SHORT = "agent.recurrent=true agent.sequence_length=4 agent.burn_in=2 agent.state_size=16"


class Cue(gym.Env):
    """Pays at the fourth step for naming what the first one showed."""

    observation_space = Dict(cue=Discrete(3), noise=Box(0, 1, (1,)))

    def __init__(self, continuous=False, masks=False):
        self.action_space = Box(0, 1, (1,)) if continuous else Discrete(2)
        if masks:
            self.action_masks = lambda: np.array([True, self.time != 1])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.cue = 0, int(self.np_random.integers(2))
        return self.see(self.cue), {}

    def step(self, action):
        self.time += 1
        is_right = round(float(np.ravel(action)[0])) == self.cue
        return self.see(2), float(self.time == 4 and is_right), self.time == 4, False, {}

    def see(self, cue):
        return {"cue": cue, "noise": np.float32(self.np_random.random(1))}


class Echo(gym.Env):
    """An action moves the reading, or earns the reward for naming it, `delay` steps late."""

    observation_space, action_space = Box(-np.inf, np.inf, (1,)), Discrete(2)

    def __init__(self, delay, moves):
        self.delay, self.moves = delay, moves

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.actions, self.readings = [0] * 9, [0.0] * 9
        return np.float32([0]), {}

    def step(self, action):
        self.actions.append(action)
        x = self.np_random.choice([-1, 1])
        reward = self.readings[-1 - self.delay] * (2 * action - 1)
        if self.moves:
            x = self.readings[-1] + 2 * self.actions[-1 - self.delay] - 1 + x / 10
            reward = np.sin(x - self.readings[-1]) * self.readings[-1]
        self.readings.append(x)
        return np.float32([x]), reward, False, len(self.actions) == 60, {}


@pytest.mark.parametrize(
    "more", ["", "agent=sac agent.temperature=0.01 +env.kwargs.continuous=true"]
)
def test_it_learns_to_remember(relive, more):
    usual = "env=test_recurrent:Cue steps=2000 warmup=100 batch_size=32 eval.episodes=20"
    relive.train(f"{usual} {SHORT} agent.lr=0.003 {more} out=run")
    assert summary("run")["eval_return"] == 1
    assert "over 20 episodes" in relive.evaluate("run=run episodes=20")


def test_it_resumes_exactly_and_evaluations_change_nothing(relive):
    command = f"env=toy_envs:Walk {SMALL} {SHORT} num_envs=3 memory=per memory.capacity=70"
    command += " agent.epsilon=0.1"
    assert_resumes(relive, command, 81, 120)
    relive.train(f"{command} steps=120 eval.every=21 out=evaluated")
    assert_same_run("whole", "evaluated")


def test_it_learns_from_the_buffer_of_a_plain_run_in_a_bank(relive):
    relive.train(f"env=toy_envs:Walk {IDLE} steps=50 out=plain")
    more = "load_buffer=plain load_buffer_share=0.5 priorities.recompute=true"
    relive.train(f"env=toy_envs:Walk {IDLE} {SHORT} {more} steps=10 out=run")
    assert summary("run")["updates"] == 10
    refusal = relive.train(f"env=toy_envs:Walk {IDLE} {SHORT} load_agent=plain out=no", code=2)
    assert "agent.recurrent=False" in refusal


def test_the_onnx_file_carries_the_state(relive):
    relive.train(f"env=test_recurrent:Cue +env.kwargs.masks=true {IDLE} {SHORT} steps=55 out=run")
    assert "next_recurrent_state" in relive.evaluate("run=run export=policy.onnx")
    session, policy = onnxruntime.InferenceSession("policy.onnx"), load_policy("run")
    rng = np.random.default_rng(0)
    state = np.zeros((5, session.get_inputs()[-1].shape[1]), np.float32)
    for step in range(8):
        obs = {"cue": rng.integers(3, size=5), "noise": rng.random((5, 1), np.float32)}
        masks = {"action_mask": rng.random((5, 2)) < 0.7}
        action, state = session.run(None, obs | masks | {"recurrent_state": state})
        np.testing.assert_allclose(action, policy.batch(obs, *masks.values()), atol=1e-5)
        np.testing.assert_allclose(state, policy.policy.carried.state, atol=1e-5)
        state[ended := np.arange(5) == step] = 0
        policy.reset(ended)


def test_it_has_a_preset_of_its_own_which_keys_override():
    recurrent, other = ["agent.recurrent=true"], ["agent.recurrent=true", "batch_size=64"]
    preset, plain = (compose({"env": x}, recurrent) for x in ("CartPole", "toy_envs:Walk"))
    assert (preset.agent, preset.batch_size) == (plain.agent, 256)
    assert preset.agent["advantage_learning"] == 0
    assert compose({"env": "CartPole"}, other).batch_size == 64


@pytest.mark.parametrize(
    "key", ["model=dyna", "memory=her", "priorities.newcomer=error", "batch_size=18"]
)
def test_what_cannot_go_with_it_is_refused_by_name(relive, key):
    assert key in relive.train(f"env=toy_envs:Walk {IDLE} {SHORT} {key}", code=2)


def test_its_options_need_it(relive):
    assert "burn_in needs agent.recurrent" in relive.train("env=CartPole agent.burn_in=3", code=2)


@pytest.mark.parametrize(("moves", "what"), [(True, "next observation"), (False, "reward")])
@pytest.mark.parametrize("delay", [0, 3])
def test_a_run_says_when_it_needs_a_memory(relive, delay, moves, what):
    env = f"env=test_recurrent:Echo env.kwargs={{delay:{delay},moves:{moves}}}"
    output = relive.train(f"{env} {IDLE} steps=1500 train_every=1000")
    assert (
        ("Try agent.recurrent=true" in output) == (f"predict the {what}" in output) == (delay > 0)
    )


def test_a_stack_gets_no_such_advice(relive):
    env = "env=test_recurrent:Echo env.kwargs={delay:3,moves:true} env.stack=2"
    assert omits(relive.train(f"{env} {IDLE} steps=1500 train_every=1000"), "far better than")


@pytest.mark.parametrize("retention", ["fifo", "reservoir"])
def test_a_run_says_when_its_buffer_breaks_up_the_episodes(relive, retention):
    env = f"env=test_recurrent:Echo env.kwargs={{delay:3,moves:true}} memory/retention={retention}"
    output = relive.train(f"{env} {IDLE} {SHORT} steps=1500 train_every=1000 memory.capacity=500")
    assert ("have lost their successors" in output) == (retention == "reservoir")


def test_the_examples_in_the_manual(relive):
    relive.train(f"env=Pendulum {IDLE} {SHORT} steps=52 out=outputs/memory")
    playing, exported = python_blocks("docs/recurrent.md")
    exec(playing, names := {})
    assert names["ended"] and -2000 < names["total"] < 0
    relive.evaluate("run=outputs/memory export=memory.onnx")
    exec(exported, names)
    names["policy"].reset()
    assert names["actions"][0] == pytest.approx(names["policy"](names["obs"]), abs=1e-5)


def test_load_agent_keeps_the_recurrent_recipe(relive):
    sizes = "agent.sequence_length=5 agent.burn_in=2 batch_size=15"
    relive.train(f"env=CartPole agent.recurrent=true {sizes} steps=5 eval.episodes=0 out=first")
    relive.train("env=CartPole load_agent=first steps=5 eval.episodes=0 out=second")
    first, second = (
        yaml.safe_load(Path(x, "config.yaml").read_text()) for x in ("first", "second")
    )
    assert (second["agent"], second["batch_size"]) == (first["agent"], 15)
