"""The examples on the memory's pages run, and do what the pages say."""

import runpy
from pathlib import Path

import gymnasium as gym
import torch
from helpers import SMALL, assert_same_run, python_blocks

from relive.memory import Memory


def test_the_dqn_learns_cartpole(relive):
    names, env, steps = {}, gym.make("CartPole-v1"), 0
    with torch.random.fork_rng():
        exec(python_blocks("docs/memory.md")[0], names)
    for seed in range(5):
        (obs, _), ends = env.reset(seed=seed), ()
        while not any(ends):
            obs, _, *ends, _ = env.step(int(names["q"](torch.tensor(obs)).argmax()))
            steps += 1
    assert steps / 5 > 120  # Random actions last for about 22 steps.
    assert len(Memory.load("buffer")) == len(names["memory"])


def test_the_short_examples_pass_their_own_checks():
    (_, *examples, _), (hindsight,) = map(python_blocks, ("docs/memory.md", "docs/hindsight.md"))
    for example in (*examples, hindsight):
        assert "assert" in example
        exec(example, {})


def test_the_custom_sampler_works_from_the_command_line_and_from_python(relive):
    Path("combined.py").write_text(python_blocks("docs/memory.md")[-1])
    command = f"env=CartPole {SMALL} memory/sampler=combined:Combined memory.sampler.newest=4"
    relive.train(f"{command} steps=120 out=whole")
    relive.train(f"{command} steps=77 out=parts")
    relive.train("resume=parts steps=120")
    assert_same_run("whole", "parts")
    memory = Memory.load("parts", sampler=runpy.run_path("combined.py")["Combined"]())
    assert memory.sample(9).ids[:4].tolist() == memory.dataset().ids[:-5:-1].tolist()
