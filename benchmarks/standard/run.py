"""Train and score the presets for MuJoCo, BipedalWalker, Pong and MinAtar.

Each run adds a line to runs.csv, and one that has a line already is skipped. Times are CPU time,
so several copies of this script can run at once, each with its own choice of rows. After each run
of SAC, Stable-Baselines3 is timed on the same task.
"""

import argparse
import csv
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from peer import peer_minutes

sys.path.insert(0, str(Path(__file__).parents[1]))
from harness import read_json, run_command

RUNS = Path(__file__).with_name("runs.csv")
CONTINUOUS = "HalfCheetah", "Hopper", "Walker2d", "Ant", "BipedalWalker"
MINATAR = "MinAtarBreakout", "MinAtarSpaceInvaders"
UNSTICKY = "Pong without sticky actions"
KEYS = {UNSTICKY: "env=Pong +env.kwargs.repeat_action_probability=0 steps=5e5 schedule_steps=5e5"}
"""The command line of a task that is not just a preset's name."""
SEEDS = {  # The seeds before these helped to choose the presets.
    ("HalfCheetah", "sac"): range(3),
    ("Walker2d", "sac"): range(1, 4),
    ("Ant", "sac"): range(2, 5),
    **{(env, "td3"): range(1) for env in CONTINUOUS},
    **{(env, "td3"): range(1, 2) for env in ("Hopper", "BipedalWalker")},
    **{(env, "dqn"): range(1, 2) for env in ("Pong", UNSTICKY)},
    **{(env, agent): range(5) for env in MINATAR for agent in ("dqn", "rainbow")},
}
EPISODES, POINTS = 30, 20


def read_runs() -> list[dict[str, str]]:
    with RUNS.open(newline="") as file:
        return list(csv.DictReader(file))


def learning_curve(folder: Path, steps: int) -> list[float]:
    """The mean return of the training episodes that ended in each of `POINTS` equal periods."""
    with (folder / "episodes.csv").open(encoding="utf-8-sig", newline="") as file:
        ends, returns = np.array([[x["step"], x["return"]] for x in csv.DictReader(file)], float).T
    periods = (ends - 1) * POINTS // steps
    return [returns[periods == period].mean() for period in range(POINTS)]


def measure(env: str, agent: str, seed: int) -> list[object]:
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        keys = f"agent={agent}", f"seed={seed}", "eval.episodes=0", f"out={folder}"
        run_command("train", *KEYS.get(env, f"env={env}").split(), *keys)
        minutes = (time.process_time() - start) / 60
        run_command("evaluate", f"run={folder}", f"episodes={EPISODES}")
        test = read_json(Path(folder, "evaluation.json"))
        curve = " ".join(f"{x:.4g}" for x in learning_curve(Path(folder), test["step"]))
    peer = f"{peer_minutes(env):.0f}" if agent == "sac" else ""
    return [env, agent, seed, test["step"], f"{minutes:.2f}", peer, f"{test['mean']:.1f}", curve]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression: Walker2d,sac,0")
    only = parser.parse_args().only
    for (env, agent), seeds in SEEDS.items():
        for seed in seeds:
            name = f"{env},{agent},{seed}"
            if re.search(only, name) and f"\n{name}," not in RUNS.read_text():
                line = ",".join(map(str, measure(env, agent, seed)))
                with RUNS.open("a") as file:
                    print(line, file=file)
                print(line, flush=True)


if __name__ == "__main__":
    main()
