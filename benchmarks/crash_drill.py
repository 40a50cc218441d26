"""Kill training with SIGKILL again and again, and compare the end with a run left in peace.

Half of the kills come at a random time, and half just after a checkpoint has begun. Each attempt is
a fork of this process, which has the kernels loaded. The runs left in peace have a fresh process.
"""

import argparse
import collections
import contextlib
import gc
import itertools
import multiprocessing
import random
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import psutil
from harness import print_table, read_json, run_command

SHARED = "steps=1200 agent.hidden=[32,32] checkpoint.every=100 checkpoint.keep=2"
SCORED = "eval.every=300 eval.episodes=1 eval.max_steps=100"
ONLINE = f"{SCORED} warmup=150 train_every=2 batch_size=32 memory.capacity=400"
RECURRENT = "agent.recurrent=true agent.state_size=16 agent.sequence_length=8 agent.burn_in=4"
OFFLINE = "offline=true batch_size=32 load_buffer=LOGS"
MOST_KILLS = 25
"""For one run. The estimate at an offline run's end takes longer than any attempt is given."""
NORMALIZED = "agent.normalize_obs=true agent.normalize_reward=true agent.layer_norm=true"
RAW = "agent.normalize_obs=false agent.normalize_reward=false agent.layer_norm=false"
IMAGES = "train_every=16 batch_size=8"
ONLINE_RUNS = [
    f"env=Pendulum agent=ddpg memory=per {RAW}",
    f"env=Pendulum agent=td3 memory=ring num_envs=3 agent.noise=ou {NORMALIZED}",
    f"env=Pendulum agent=sac memory=per n_step=3 {NORMALIZED}",
    f"env=Pendulum agent=sac {RAW} env.wrappers=[gymnasium.wrappers.NormalizeObservation]",
    f"env=CartPole agent=dqn memory=prioritized-forgetting n_step=3 {NORMALIZED}",
    f"env=CartPole agent=dqn memory/sampler=rank memory/retention=surprise {RAW}",
    f"env=CartPole agent=rainbow memory=per {NORMALIZED}",
    f"env=drill_envs:Reach agent=sac memory=her {NORMALIZED}",
    f"env=drill_envs:Reach agent=td3 memory=her memory/sampler=proportional n_step=2 {RAW}",
    f"env=drill_envs:Corridor agent=dqn memory/storage=compressed {IMAGES} {NORMALIZED}",
    f"env=drill_envs:pictures agent=rainbow memory/storage=compressed env.stack=3 {IMAGES}",
    f"env=CartPole agent=dqn memory=per num_envs=3 {RECURRENT}",
    f"env=Pendulum agent=sac memory=ring {RECURRENT}",
    f"env=drill_envs:Corridor agent=rainbow {RECURRENT} {IMAGES}",
    "env=drill_envs:Winch memory=per num_envs=2",
]
RUNS = [
    *(f"{ONLINE} {command}" for command in ONLINE_RUNS),
    f"{OFFLINE}/Pendulum memory=per",
    f"{OFFLINE}/CartPole env=CartPole {SCORED}",
    f"{OFFLINE}/Pendulum {RECURRENT}",
]


def drill(
    arguments: list[str], folder: Path, kills: int, rng: random.Random, context: Any
) -> tuple[int, int]:
    """Run to the end, with at most `kills` kills. Returns how many came, and how many in a save."""
    log, saving = folder / "train.log", folder / "checkpoints" / ".new.partial"
    killed = in_save = 0
    while True:
        logged = log.stat().st_size if log.exists() else 0
        process = context.Process(target=run_command, args=("train", *arguments, f"out={folder}"))
        process.start()
        if killed < kills:
            while process.is_alive() and not (log.exists() and log.stat().st_size > logged):
                time.sleep(0.002)
            _let_work(process, rng.uniform(0, 0.4))
            if rng.random() < 0.5:
                while process.is_alive() and not saving.exists():
                    time.sleep(0.001)
                time.sleep(rng.uniform(0, 0.01))
            process.kill()
        process.join()
        if process.exitcode == 0:
            return killed, in_save
        if process.exitcode != -9:
            raise SystemExit(f"{arguments} could not go on after {killed} kills")
        killed, in_save = killed + 1, in_save + saving.exists()


def _let_work(process: Any, seconds: float) -> None:
    """In its own CPU time, so that it gets as far on a busy machine."""
    with contextlib.suppress(psutil.NoSuchProcess):
        times = psutil.Process(process.pid).cpu_times
        until = sum(times()[:2]) + seconds
        while process.is_alive() and sum(times()[:2]) < until:
            time.sleep(0.005)


def final_bits(run: Path) -> dict[str, bytes]:
    """The agent, the replay buffer, both policies and the episodes. The manifest has timings."""
    last = max(run.glob("checkpoints/step_*"))
    files = [*last.glob("*.safetensors"), *last.glob("memory/*")]
    files += [*run.glob("best.safetensors"), *run.glob("episodes.csv")]
    assessment = repr(read_json(run / "summary.json").get("offline")).encode()
    return {str(x.relative_to(run)): x.read_bytes() for x in files} | {"assessment": assessment}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=500)
    left, rng = parser.parse_args().kills, random.Random(0)
    fork, spawn = map(multiprocessing.get_context, ("fork", "spawn"))
    tally: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    with tempfile.TemporaryDirectory() as temporary, ProcessPoolExecutor(1, spawn) as peace:
        for env in ("Pendulum", "CartPole"):
            run_command("train", f"env={env}", "steps=1500", f"out={temporary}/{env}")
        for seed, command in enumerate(itertools.cycle(RUNS)):
            arguments = f"{SHARED} {command} seed={seed}".replace("LOGS", temporary).split()
            calm, rough, warm = (Path(temporary, f"{x}{seed}") for x in ("calm", "rough", "warm"))
            if command not in tally:
                for steps in (200, 201):  # The second resumes, which has kernels of its own.
                    run_command("train", *arguments, f"steps={steps}", f"out={warm}")
                gc.freeze()
            peace.submit(run_command, "train", *arguments, f"out={calm}").result()
            killed, in_save = drill(arguments, rough, min(left, MOST_KILLS), rng, fork)
            differing = final_bits(calm).items() ^ final_bits(rough).items()
            if differing:
                print(f"{command} seed={seed} differs in", *sorted(dict(differing)), flush=True)
            tally[command].update(kills=killed, in_save=in_save, runs=1, same=not differing)
            if not (left := left - killed):
                break
    tally["All"] = total = sum(tally.values(), collections.Counter[str]())
    keys = "kills", "in_save", "runs", "same"
    header = ["Command", "Kills", "Inside a save", "Runs", "With the undisturbed bits"]
    print_table(header, ([name, *(int(row[key]) for key in keys)] for name, row in tally.items()))
    raise SystemExit(total["same"] != total["runs"])


if __name__ == "__main__":
    main()
