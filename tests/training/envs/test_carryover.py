"""What an environment carries between episodes is restored, or its loss is announced."""

import copy
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import IDLE, SMALL, assert_resumes, assert_same_run, omits, python_blocks, summary
from toy_envs import Levels, SavedLevels

from relive.memory import Memory
from relive.training import train

LOST = "lost what it carried"


class Unsavable(SavedLevels):
    def state(self):
        return {"course": self.course}


@pytest.mark.parametrize(
    "more",
    [
        "env.wrappers=[fading:FadingBonus]",
        "num_envs=2",
        "eval.share_env=true",
        "domains.variants={a:{},b:{}}",
    ],
)
def test_state_and_restore_make_a_resume_exact(relive, more):
    Path("fading.py").write_text(python_blocks("docs/environments.md")[0])
    command = f"env=toy_envs:SavedLevels {IDLE} eval.every=32 {more}"
    assert_resumes(relive, command, 64, 96)
    assert summary("parts")["eval_curve"] == summary("whole")["eval_curve"]
    assert omits(Path("parts/train.log").read_text(), LOST)


@pytest.mark.parametrize("stop", [20, 23])
def test_a_resume_names_what_it_could_not_restore(relive, stop):
    relive.train(f"env=toy_envs:Levels {IDLE} steps={stop} out=run")
    assert "Levels.course.begun[0] was 5 and is now 1" in relive.train("resume=run steps=30")


def test_a_process_that_is_started_again_gets_the_last_state(relive):
    Path("trouble").touch()
    command = f"env=toy_envs:SavedLevels {IDLE} subprocesses=true env.max_failures=1"
    relive.train(f"{command} steps=21 out=run")
    data = Memory.load("run").dataset()
    assert data.reward[data.terminated].tolist() == [1, 2, 3, 4]


def test_a_state_that_cannot_be_saved_is_refused_at_the_first_episodes_end(relive):
    message = relive.train(f"env=test_carryover:Unsavable {IDLE} env.max_failures=5", code=2)
    assert "Unsavable.state" in message and "state.course" in message


class Draws(Levels):
    """Draws from a global generator at every step, and shows it only at an episode's end."""

    def __init__(self, source="torch"):
        self.source = source

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.float32([0]), {}

    def step(self, action):
        self.time += 1
        draw = torch.rand(()).item() if self.source == "torch" else random.random()
        return np.float32([self.time]), (self.time == 5) * draw, self.time == 5, False, {}


@pytest.mark.parametrize("more", ["", "+env.kwargs.source=random num_envs=2"])
def test_draws_from_the_global_generators_repeat_and_resume(relive, more):
    command = f"env=test_carryover:Draws {SMALL} eval.every=26 {more}"
    assert_resumes(relive, command, 62, 80)
    torch.rand(1)
    relive.train(f"{command} steps=2 out=again")
    assert omits(relive.train("resume=again steps=80 eval.every=0"), LOST)
    assert_same_run("whole", "again")


def test_a_copy_that_an_environment_makes_of_itself_moves_alone(relive):
    class Planner(Levels):
        def step(self, action):
            if not hasattr(self, "is_copy"):
                twin = copy.deepcopy(self)
                twin.is_copy = True
                twin.step(action)
            return super().step(action)

    data = Memory.load(train(Planner, {"steps": 5}, quiet=True).folder).dataset()
    assert data.next_obs[:, 0].tolist() == [1, 2, 3, 4, 5]
