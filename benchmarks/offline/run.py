"""offline=true on three kinds of logs of five tasks, beside cloning and d3rlpy.

Scores are kept in scores.csv, so an interrupted table carries on. Delete rows to run them again.
The constraint and the values in configs/offline.yaml were chosen on the logs of seeds 0 to 3 and
100 to 102, and these are of seed 4. Another CPU makes other logs, so delete all rows there.
"""

import argparse
import csv
import itertools
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(1, str(Path(__file__).parents[1]))

import torch
from harness import ROOT, print_table
from recordings import KINDS, TASKS, controllers_score, logs_of, score

from relive.training import train

SCORES = Path(__file__).with_name("scores.csv")
FIELDS = "task", "logs", "learner", "seed", "controller", "score", "copy", "gain", "gain_error"
LEARNERS, SEEDS = ("Relive", "cloning", "d3rlpy"), range(3)


def train_ours(task: str, file: Path, seed: int, **changes: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        keys = {"offline": True, "load_buffer": file, "seed": seed, "out": folder}
        result = train(settings=keys | changes, quiet=True)
    found = result.summary["offline"]
    gain = found["policy_return"] - found["controller_return"]
    estimate = {"copy": int(found["copy"]), "gain": gain, "gain_error": found["gain_error"]}
    return {"score": score(task, result.policy), **estimate}


def train_peer(task: str, file: Path, seed: int, python: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        words = python, Path(__file__).with_name("peer.py"), file.absolute(), seed, "policy.pt"
        subprocess.run([*map(str, words)], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        policy = torch.jit.load(Path(folder, "policy.pt"))
    return {"score": score(task, lambda x: policy(torch.tensor(x).float()[None])[0].numpy())}


def read_scores() -> list[dict[str, str]]:
    lines = SCORES.read_text().splitlines() if SCORES.exists() else []
    return sorted(csv.DictReader(lines, FIELDS), key=lambda row: row["seed"])


def train_missing(only: str, folder: Path, python: str | None) -> None:
    done = {tuple(row[key] for key in FIELDS[:4]) for row in read_scores()}
    for learner, seed, task, kind in itertools.product(LEARNERS, SEEDS, TASKS, KINDS):
        name = task, kind, learner, str(seed)
        if (
            name in done
            or not re.search(only, " ".join(name))
            or (learner, python) == ("d3rlpy", None)
        ):
            continue
        file = logs_of(task, 4, folder)[kind]
        if learner == "d3rlpy":
            found = train_peer(task, file, seed, str(python))
        else:
            found = train_ours(
                task, file, seed, **{"constraint.reach": 0} if learner == "cloning" else {}
            )
        found["controller"] = controllers_score(file)
        with SCORES.open("a") as table:
            numbers = (f"{found[key]:.5g}" if key in found else "" for key in FIELDS[4:])
            print(*name, *numbers, sep=",", file=table)


def report() -> None:
    rows, table, gains, drops = read_scores(), [], [], []
    for task, kind in itertools.product(TASKS, KINDS):
        if not (own := [row for row in rows if (row["task"], row["logs"]) == (task, kind)]):
            continue
        low, high, base = TASKS[task].random, TASKS[task].online, float(own[0]["controller"])
        scores = [[float(x["score"]) for x in own if x["learner"] == name] for name in LEARNERS]
        gains += [(x - base) / (high - base) for x in scores[0] if kind != "exact"]
        drops += [(base - x) / (high - low) for x in scores[0]]
        cells = ("; ".join(f"{x:,.0f}" for x in each) for each in scores)
        table.append([task, kind, f"{base:,.0f}", *cells, f"{high:,}"])
    print_table(["Task", "Logs", "Controller", *LEARNERS, "Online"], table)
    print(f"On varied logs, {statistics.fmean(gains):.0%} of the way to the online score.")
    print(
        f"{sum(drop > 0.05 for drop in drops)} of {len(drops)} runs are more than 5% of the way "
        f"from random to online below the controller. The worst is {max(drops):.1%} below.\n"
    )
    print_table(["The estimate's verdict", "Runs", "Better", "Worse"], verdicts(rows))


def verdicts(rows: list[dict[str, str]]) -> list[list[object]]:
    """How the policies that are no copies turned out, by what the estimate said of them."""
    outcomes: dict[str, list[bool]] = {"better": [], "cannot tell": [], "worse": []}
    for row in (row for row in rows if (row["learner"], row["copy"]) == ("Relive", "0")):
        gain, margin = float(row["gain"]), 2 * float(row["gain_error"])
        verdict = "better" if gain > margin else "worse" if gain < -margin else "cannot tell"
        outcomes[verdict].append(float(row["score"]) > float(row["controller"]))
    return [[name, len(x), sum(x), len(x) - sum(x)] for name, x in outcomes.items()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression of runs to make")
    parser.add_argument("--logs", type=Path, default=ROOT / "outputs/logs", help="their folder")
    parser.add_argument("--peer", help="the Python of a virtual environment that has d3rlpy")
    options = parser.parse_args()
    torch.set_num_threads(1)
    train_missing(options.only, options.logs, options.peer)
    report()
