"""Kill training with SIGKILL again and again, and compare the end with a run left in peace.

Half of the kills come at a random time, and half just after a checkpoint has begun.
"""

import argparse
import itertools
import multiprocessing
import random
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import final_agent, print_table, run_command

SHARED = "steps=4000 warmup=300 checkpoint.every=200 checkpoint.keep=2 memory.capacity=700"
RUNS = [
    "env=Pendulum memory=per",
    "env=CartPole memory=prioritized-forgetting n_step=3",
    "env=Pendulum agent=td3 memory=ring num_envs=3 agent.noise=ou",
    "env=CartPole memory/sampler=rank memory/retention=surprise",
]


def drill(arguments: list[str], folder: Path, kills: int, rng: random.Random) -> tuple[int, int]:
    """Run to the end, with at most `kills` kills. Returns how many came, and how many in a save."""
    context: Any = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["relive.training.commands.train"])  # Saves seconds a start.
    log, saving = folder / "train.log", folder / "checkpoints" / ".new.partial"
    killed = in_save = 0
    while True:
        logged = log.stat().st_size if log.exists() else 0
        process = context.Process(target=run_command, args=("train", *arguments, f"out={folder}"))
        process.start()
        if killed < kills:
            while process.is_alive() and not (log.exists() and log.stat().st_size > logged):
                time.sleep(0.001)
            time.sleep(rng.uniform(0, 0.4))
            if rng.random() < 0.5:
                while process.is_alive() and not saving.exists():
                    time.sleep(0.0005)
                time.sleep(rng.uniform(0, 0.01))
            process.kill()
        process.join()
        if process.exitcode == 0:
            return killed, in_save
        if process.exitcode != -9:
            raise SystemExit(f"{arguments} could not go on after {killed} kills")
        killed, in_save = killed + 1, in_save + saving.exists()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    wanted, rng = parser.parse_args().kills, random.Random(0)
    kills = in_save = runs = equal = 0
    for seed, command in enumerate(itertools.cycle(RUNS)):
        arguments = f"{command} {SHARED} eval.every=1000 eval.episodes=1 seed={seed}".split()
        with tempfile.TemporaryDirectory() as calm, tempfile.TemporaryDirectory() as rough:
            run_command("train", *arguments, f"out={calm}")
            killed, saving = drill(arguments, Path(rough), wanted - kills, rng)
            equal += final_agent(Path(calm)) == final_agent(Path(rough))
        kills, in_save, runs = kills + killed, in_save + saving, runs + 1
        if kills == wanted:
            break
    header = ["Kills", "Inside a save", "Runs", "With the undisturbed weights"]
    print_table(header, [[kills, in_save, runs, equal]])
    raise SystemExit(equal != runs)


if __name__ == "__main__":
    main()
