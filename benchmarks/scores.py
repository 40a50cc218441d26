"""Scores on the classic tasks: the last policy of each seed, on episodes with new seeds.

The settings were chosen on seeds from 100 up. Runs are kept in outputs/scores, so an interrupted
table carries on where it stopped.
"""

import argparse
import multiprocessing
import re
import statistics
from typing import NamedTuple

import scipy.stats
from harness import ROOT, print_table, read_json, run_command


class Row(NamedTuple):
    command: str
    seeds: int
    episodes: int = 100


ROWS = [
    Row("env=Pendulum", 5, 500),
    Row("env=Pendulum agent=td3", 3, 500),
    Row("env=Pendulum memory=per", 5, 500),
    Row("env=CartPole", 5),
    Row("env=Acrobot", 3),
    Row("env=MountainCar", 3),
    Row("env=MountainCarContinuous", 3),
    Row("env=FrozenLake", 3, 1000),
    Row("env=Taxi-v4", 3),
    Row("env=Blackjack-v1", 3, 20_000),
]


def score(job: tuple[Row, int]) -> tuple[float, int]:
    row, seed = job
    name = re.sub(r"\W+", "_", row.command)
    folder = ROOT / "outputs" / "scores" / f"{name}_{seed}"
    if not (folder / "evaluation.json").exists():
        quickly = "eval.every=0", "eval.episodes=1"
        run_command("train", *row.command.split(), *quickly, f"seed={seed}", f"out={folder}")
        run_command("evaluate", f"run={folder}", f"episodes={row.episodes}")
    result = read_json(folder / "evaluation.json")
    return result["mean"], result["step"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression of rows to run")
    parser.add_argument("--jobs", type=int, help="runs at once; by default one a core")
    options = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:

        def line(row: Row) -> list[object]:
            jobs = [(row, seed) for seed in range(row.seeds)]
            scores, steps = zip(*pool.map(score, jobs, chunksize=1), strict=True)
            middle, mean = scipy.stats.trim_mean(scores, 0.25), statistics.fmean(scores)
            return [
                f"`{row.command}`", f"{steps[0]:,}", f"{row.seeds} × {row.episodes:,}",
                f"{middle:.4g}", f"{mean:.4g}", f"{min(scores):.4g} to {max(scores):.4g}",
            ]  # fmt: skip

        header = ["Command", "Steps", "Seeds × episodes", "Interquartile mean", "Mean", "Range"]
        print_table(header, (line(row) for row in ROWS if re.search(options.only, row.command)))


if __name__ == "__main__":
    main()
