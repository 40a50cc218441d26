"""What `memory/storage=compressed` saves and costs on Pong, beside `shared`."""

import math
import multiprocessing
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from gymnasium.spaces import Box, Discrete
from harness import print_table, use_one_core

SPACES: Any = Box(0, 255, (4, 84, 84), np.uint8), Discrete(6)
RECORDED, EPISODE = 20_000, 1000
"""Frames of random play, which are given to a memory again and again until it is full."""


def pong_run(storage: str) -> Any:
    from relive.training.plan import settings_for
    from relive.training.run import Run
    from relive.training.settings.request import read_request

    words = f"env=PongNoFrameskip-v4 memory/storage={storage} warmup=2000 memory.capacity=1e4"
    run = Run(settings_for(read_request(words.split())))
    run.episodes.start()
    return run


def record(path: Path) -> None:
    run, frames = pong_run("shared"), []
    for _ in range(RECORDED):
        frames.append(run.episodes.obs[0, -1].copy())
        run.episodes.send(run.agent.act_randomly(1))
        run.episodes.receive()
    np.save(path, frames)


def cost(storage: str, capacity: int, path: Path) -> tuple[float, float]:
    """Bytes of resident memory and of disk for each transition, after one and a half laps."""
    import relive.memory

    def filled(capacity: int) -> Any:
        kind = getattr(relive.memory, storage)
        memory = relive.memory.Memory(capacity, *SPACES, storage=kind(frames=4))
        for step in range(capacity * 3 // 2):
            i, last = step % (RECORDED - EPISODE), (step + 1) % EPISODE == 0
            memory.add(frames[i : i + 4], 0, 0.0, frames[i + 1 : i + 5], last, False)
        return memory

    frames = np.load(path)
    filled(100)  # Loads the code, which is not the buffer's cost.
    before = psutil.Process().memory_info().rss
    memory = filled(capacity)
    ram = psutil.Process().memory_info().rss - before
    with tempfile.TemporaryDirectory() as folder:
        memory.save(folder)
        disk = sum(file.stat().st_size for file in Path(folder).iterdir())
    return ram / capacity, disk / capacity


def step_times(folder: Path, rounds: int = 40, steps: int = 40) -> dict[str, float]:
    """Milliseconds for a step of the Atari preset, with its updates. The two runs take turns."""
    from relive.training.loop import train_until
    from relive.training.signals import Stop

    runs = {storage: pong_run(storage) for storage in ("shared", "compressed")}
    times: dict[str, list[float]] = {storage: [] for storage in runs}
    for storage, run in runs.items():
        (folder / storage).mkdir()
        run.board.open(folder / storage, 0, {})
        train_until(run, run.settings.warmup + steps, Stop(), math.inf)
    for _ in range(rounds):
        for storage, run in runs.items():
            start = time.process_time()
            train_until(run, run.progress.step + steps, Stop(), math.inf)
            times[storage].append((time.process_time() - start) / steps * 1e3)
    return {storage: statistics.median(found) for storage, found in times.items()}


if __name__ == "__main__":
    use_one_core()
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, context.Pool(1, maxtasksperchild=1) as pool:
        pong, noise = Path(folder, "pong.npy"), Path(folder, "noise.npy")
        pool.apply(record, (pong,))
        np.save(noise, np.random.default_rng(0).integers(256, size=(RECORDED, 84, 84), dtype="u1"))
        cases = [
            ("CompressedStorage", 1_000_000, pong),
            ("CompressedStorage", 100_000, noise),
            ("SharedStorage", 100_000, noise),
        ]
        print_table(
            ["Frames", "Storage", "Capacity", "RAM, bytes", "Disk, bytes"],
            (
                [
                    case[2].stem,
                    case[0],
                    f"{case[1]:,}",
                    *map("{:,.0f}".format, pool.apply(cost, case)),
                ]
                for case in cases
            ),
        )
        plain, packed = step_times(Path(folder)).values()
    row = [f"{plain:.2f}", f"{packed:.2f}", f"{packed / plain - 1:+.1%}"]
    print_table(["A step with shared, ms", "With compressed, ms", "Change"], [row])
