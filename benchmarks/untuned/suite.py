"""Each agent's defaults on tasks that they were not chosen on, beside Stable-Baselines3's.

Scores are kept in scores.csv, so an interrupted table carries on. Delete rows to run them again.
"""

import argparse
import csv
import re
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.path.insert(1, str(Path(__file__).parents[1]))

from baselines import train_baseline
from gymnasium.spaces import Discrete
from harness import print_table
from ours import train_ours
from tasks import REPORTING, TASKS, make, score

SCORES = Path(__file__).with_name("scores.csv")
SEEDS = range(3)


def learners(task: str) -> dict[str, Callable[[int], float]]:
    agents = ("sac", "ddpg", "td3")
    agents = ("dqn", "rainbow") if isinstance(make(task).action_space, Discrete) else agents
    return {
        **{agent: partial(train_ours, task, agent) for agent in agents},
        f"{agents[0]} in other units": partial(train_ours, task, agents[0], control=True),
        "SB3": partial(train_baseline, task, False),
        "SB3 with VecNormalize": partial(train_baseline, task, True),
    }


def read_scores() -> dict[tuple[str, str], dict[int, float]]:
    found: dict[tuple[str, str], dict[int, float]] = {}
    SCORES.touch()
    for task, learner, seed, value in csv.reader(SCORES.read_text().splitlines()):
        found.setdefault((task, learner), {})[int(seed)] = float(value)
    return found


def train_missing(only: str) -> None:
    for seed in SEEDS:
        for task in REPORTING:
            for name, train in learners(task).items():
                done = read_scores().get((task, name), {})
                if seed not in done and re.search(only, f"{task} {name}"):
                    row = f"{task},{name},{seed},{train(seed):.6g}\n"
                    with SCORES.open("a") as file:
                        file.write(row)


def rows(task: str) -> list[list[str]]:
    """As shares of the way from random play to the best known mean score."""
    env, scores = (
        make(task),
        {k[1]: [*x.values()] for k, x in read_scores().items() if k[0] == task},
    )
    env.action_space.seed(0)
    low = score(env, lambda _: env.action_space.sample())
    known = TASKS[task].best or score(env, lambda _: env.rule())
    high = max(known, *map(statistics.fmean, scores.values()))
    title, found = f"{task}, {TASKS[task].steps:,} steps: {low:.4g} to {high:.4g}", []
    for name in filter(scores.get, learners(task)):
        shares = [(x - low) / (high - low) for x in scores[name]]
        spread = f"{min(shares):.0%} to {max(shares):.0%}"
        mean = f"{statistics.fmean(shares):.0%}"
        found.append([title * (not found), name, str(len(shares)), mean, spread])
    return found


if __name__ == "__main__":
    import torch

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression of runs to make")
    torch.set_num_threads(1)
    train_missing(parser.parse_args().only)
    header = ["Task: random to best", "Learner", "Seeds", "Mean", "Range"]
    print_table(header, (row for task in REPORTING for row in rows(task)))
