"""The default agent on public tasks, with no setting but `steps`, beside published scores.

Each result is added to public.csv as it comes, so an interrupted table carries on, and several
processes may share the work. Delete rows to run them again.
"""

import argparse
import csv
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

sys.path.insert(1, str(Path(__file__).parents[1]))
os.environ["MUJOCO_GL"] = "off"

import gymnasium as gym
from harness import print_table
from tasks import score

RESULTS = Path(__file__).with_name("public.csv")


class Task(NamedTuple):
    id: str
    steps: int
    reference: float
    """Published SAC or DQN, or the score at which the task counts as solved."""
    tuned_on: bool
    kwargs: tuple[tuple[str, Any], ...] = ()
    first_seed: int = 0
    """The seeds before it helped to choose the defaults."""


TASKS = {
    "HalfCheetah": Task("HalfCheetah-v5", 300_000, 8593, True, first_seed=2),
    "Hopper": Task("Hopper-v5", 300_000, 2160, True),
    "Walker2d": Task("Walker2d-v5", 300_000, 2470, False),
    "Ant": Task("Ant-v5", 300_000, 3532, True),
    "cheetah-run": Task("dm_control/cheetah-run-v0", 100_000, 311, True),
    "walker-run": Task("dm_control/walker-run-v0", 100_000, 308, False),
    "finger-turn-hard": Task("dm_control/finger-turn_hard-v0", 100_000, 179, False),
    "LunarLander": Task("LunarLander-v3", 200_000, 200, True),
    "LunarLanderContinuous": Task("LunarLanderContinuous-v3", 200_000, 200, False),
    "BipedalWalker": Task("BipedalWalker-v3", 200_000, 280, False),
    "Asterix": Task("MinAtar/Asterix-v0", 1_000_000, 14, True, first_seed=1),
    "Seaquest": Task("MinAtar/Seaquest-v0", 1_000_000, 5, False),
    "SpaceInvaders": Task("MinAtar/SpaceInvaders-v0", 1_000_000, 41, False),
    "MiniGrid": Task("MiniGrid-Empty-5x5-v0", 10_000, 0.955, True),
    "FrozenLake": Task("FrozenLake8x8-v1", 30_000, 1, True, (("is_slippery", False),)),
}


class RepeatAction(gym.Wrapper):
    def step(self, action: Any) -> Any:
        obs, first, terminated, truncated, _ = self.env.step(action)
        second = 0.0
        if not (terminated or truncated):
            obs, second, terminated, truncated, _ = self.env.step(action)
        return obs, first + second, terminated, truncated, {}


def make(name: str) -> gym.Env:
    """A function hides the id from Relive, so that no preset applies."""
    task = TASKS[name]
    if task.id.startswith("dm_control"):
        return RepeatAction(gym.wrappers.FlattenObservation(gym.make(f"shimmy:{task.id}")))
    if task.id.startswith("MiniGrid"):
        from minigrid.wrappers import ImgObsWrapper

        return ImgObsWrapper(gym.make(task.id))
    if task.id.startswith("MinAtar"):
        from minatar.gym import register_envs

        if task.id not in gym.registry:
            register_envs()
        return gym.make(task.id, max_episode_steps=10_000)
    return gym.make(task.id, **dict(task.kwargs))


def run(name: str, seed: int) -> list[object]:
    """The last policy's score, the worst of five episodes in the second half, and minutes."""
    from relive.training import train

    steps, start = TASKS[name].steps, time.process_time()
    settings = {"steps": steps, "seed": seed, "eval.every": steps // 10, "eval.episodes": 1}
    with tempfile.TemporaryDirectory() as out:
        result = train(make, settings | {"env.kwargs": {"name": name}, "out": out}, quiet=True)
    minutes, worst = (time.process_time() - start) / 60, min(result.summary["eval_curve"][-5:])
    return [name, seed, f"{score(make(name), result.policy):.4g}", f"{worst:.4g}", f"{minutes:.1f}"]


def read_results(name: str) -> dict[int, list[float]]:
    rows = csv.reader(RESULTS.read_text().splitlines())
    return {int(seed): [*map(float, rest)] for task, seed, *rest in rows if task == name}


def row(name: str) -> list[str]:
    task, results = TASKS[name], sorted(read_results(name).items())
    scores, worst, minutes = zip(*(found for _, found in results), strict=True)
    return [
        name + " *" * task.tuned_on, f"{task.steps:,}", f"{statistics.median(minutes):.1f}",
        "; ".join(f"{x:,.4g}" for x in scores), f"{(median := statistics.median(scores)):,.4g}",
        f"{task.reference:,g}", f"{median / task.reference:.2f}", f"{min(worst):,.4g}",
    ]  # fmt: skip


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression of tasks to run")
    parser.add_argument("--repeats", type=int, nargs="*", default=[0, 1, 2])
    options = parser.parse_args()
    RESULTS.touch()
    for repeat in options.repeats:
        for name, task in TASKS.items():
            seed = task.first_seed + repeat
            if re.search(options.only, name) and seed not in read_results(name):
                found = run(name, seed)
                with RESULTS.open("a", newline="") as file:
                    csv.writer(file, lineterminator="\n").writerow(found)
    header = ["Task", "Steps", "Minutes", "Each seed", "Median", "Reference", "Ratio", "Worst late"]
    print_table(header, (row(name) for name in TASKS if read_results(name)))
