"""Recurrent agents beside stacked observations and no memory. It needs `pip install popgym`.

Scores are kept in scores.csv, so an interrupted table carries on. Delete rows to run them again.
"""

import argparse
import csv
import re
import statistics
import sys
import tempfile
import time
import timeit
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

sys.path.insert(1, str(Path(__file__).parents[1]))
sys.path.insert(1, str(Path(__file__).parents[2]))

from harness import print_table

SCORES = Path(__file__).with_name("scores.csv")
SEEDS = 2, 3, 4
POPGYM = "popgym:popgym-{}Easy-v0"
TASKS = {
    "RepeatPreviousEasy": (POPGYM.format("RepeatPrevious"), 40_000),
    "RepeatFirstEasy": (POPGYM.format("RepeatFirst"), 40_000),
    "CartPole without velocities": ("hidden:cartpole", 100_000),
    "Pendulum without velocities": ("hidden:pendulum", 100_000),
    "Slider": ("hidden:Slider", 40_000),
    "Reactor": ("hidden:Reactor", 60_000),
    "CountRecallEasy": (POPGYM.format("CountRecall"), 300_000),
    "MineSweeperEasy": (POPGYM.format("MineSweeper"), 300_000),
    "NoisyPositionOnlyCartPoleEasy": (POPGYM.format("NoisyPositionOnlyCartPole"), 300_000),
    "CartPole": ("CartPole", 100_000),
    "Pendulum": ("Pendulum", 40_000),
}
METHODS: dict[str, dict[str, Any]] = {
    "recurrent": {"agent.recurrent": True},
    "stack": {"env.stack": 4},
    "plain": {},
    "burn-in of 1": {"agent.recurrent": True, "agent.burn_in": 1},
    "burn-in of 64": {"agent.recurrent": True, "agent.burn_in": 64},
}
"""The last two are only for the tasks whose episodes are shorter than 64 steps."""
SHORT = "RepeatPreviousEasy", "RepeatFirstEasy", "Slider"


def measure(task: str, method: str, seed: int) -> list[object]:
    """The last policy's mean of 100 episodes, and the CPU's seconds."""
    from relive.training import train

    env, steps = TASKS[task]
    settings = {"steps": steps, "seed": seed, "eval.every": 0, "eval.episodes": 100}
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        result = train(env, settings | METHODS[method] | {"out": folder}, quiet=True)
        seconds = round(time.process_time() - start)
    return [f"{result.summary['eval_return']:.5g}", seconds]


def read_scores(task: str, method: str) -> dict[int, list[str]]:
    rows = csv.reader(SCORES.read_text().splitlines())
    return {int(row[2]): row[3:] for row in rows if row[:2] == [task, method]}


def train_missing(only: str) -> None:
    for seed, task, method in product(SEEDS, TASKS, METHODS):
        is_wanted = re.search(only, f"{task},{method},{seed}")
        is_wanted = is_wanted and (task in SHORT or "burn-in" not in method)
        if is_wanted and seed not in read_scores(task, method):
            row = [task, method, seed, *measure(task, method, seed)]
            with SCORES.open("a") as file:
                print(*row, sep=",", file=file)


def cell(task: str, method: str) -> str:
    if not (rows := read_scores(task, method).values()):
        return ""
    score, seconds = (statistics.median(float(row[i]) for row in rows) for i in (0, 1))
    return f"{score:.3g} (n={len(rows)}, {seconds:.0f} s)"


def compare_engines() -> None:
    from gymnasium.spaces import Box, Discrete

    from relive.agents import DQN, SAC, build_agent
    from relive.memory import Memory

    space, rows = Box(-1, 1, (2,), seed=0), []
    for cls, actions in (DQN, Discrete(4, seed=0)), (SAC, space):
        memory, times = Memory(1000, space, actions, 0, check_links=False), []
        for _ in range(1000):
            memory.add(space.sample(), actions.sample(), 1, space.sample(), False, False)
        batch, options = memory.sample_sequences(8, 32, 8, n_step=3), cls.Options(recurrent=True)
        for engine in ("fused", "torch"):
            agent, _ = build_agent(cls, space, actions, options, engine=engine, batch_size=256)
            pair = timeit.Timer(partial(agent.update, batch), timer=time.process_time)
            times.append(statistics.median(pair.repeat(25, 2)) / 2 * 1e6)
        fused, plain = times
        rows.append([cls.__name__, f"{fused:,.0f}", f"{plain:,.0f}", f"{plain / fused:.1f}"])
    print_table(["Update", "Fused, µs", "Torch, µs", "Ratio"], rows)


if __name__ == "__main__":
    import torch

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for task,method,seed")
    parser.add_argument("--speed", action="store_true", help="also time both engines' updates")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    SCORES.touch()
    train_missing(arguments.only)
    print_table(["Task", *METHODS], ([x, *(cell(x, m) for m in METHODS)] for x in TASKS))
    if arguments.speed:
        compare_engines()
