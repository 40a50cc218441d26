"""What checkpoints of a large buffer cost: bytes written, time, and RAM."""

import multiprocessing
import resource
import tempfile
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import psutil
from harness import print_table, read_json, run_command, use_one_core

from relive.common.checkpoints import list_checkpoints
from relive.memory import Memory

SIZE = 1_000_000
CHANGING = ("table.error", "table.replays")


class Wide(gym.Env[Any, Any]):
    """HalfCheetah's spaces with no physics, so that training is as quick as it can be."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (17,)), gym.spaces.Box(-1, 1, (6,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        return self.np_random.random(17), {}

    def step(self, action: Any) -> Any:
        return self.np_random.random(17), action[0], False, False, {}


def filled(size: int, width: int, actions: Any) -> Memory:
    rng, memory = np.random.default_rng(0), Memory(size, gym.spaces.Box(-1, 1, (width,)), actions)
    for _ in range(size // 1000):
        obs, never = rng.random((1001, width), np.float32), np.zeros(1000, bool)
        memory.extend(obs[:-1], obs[1:, :6], obs[1:, 0], obs[1:], never, never)
        memory.end_episode()
    return memory


def in_training(root: Path) -> list[list[str]]:
    filled(SIZE, 17, Wide.action_space).save(root / "buffer")
    run = root / "run"
    run_command(
        "train", "env=checkpoint_cost:Wide", "env.time_limit=1000", f"memory.capacity={SIZE}",
        f"load_buffer={root / 'buffer'}", f"steps={SIZE // 100}", f"out={run}",
        f"checkpoint.every={SIZE // 200}",
    )  # fmt: skip
    files = list((list_checkpoints(run)[0] / "memory").iterdir())
    new = [file for file in files if file.stat().st_nlink == 1]
    held, written, changing = (
        sum(file.stat().st_size for file in group)
        for group in (files, new, [file for file in new if file.name.startswith(CHANGING)])
    )
    before = read_json(run / "summary.json")
    run_command("train", f"resume={run}", "steps=150000", "checkpoint.every=50000")
    after = read_json(run / "summary.json")
    saving, training = (after[k] - before[k] for k in ("checkpoint_seconds", "train_seconds"))
    return [
        ["written after 1% new data, changing columns apart", f"{(written - changing) / held:.1%}"],
        ["the changing columns", f"{changing / held:.1%}"],
        ["time in default checkpoints, against training", f"{saving / training:.1%}"],
    ]


def extra_ram(path: Path, loading: bool) -> float:
    """The peak of resident memory beyond the buffer itself, as a share of the buffer."""
    filled(1000, 2500, Wide.action_space).save(path.with_name("small"))
    Memory.load(path.with_name("small"))  # Loads the code, which is not the buffer's cost.
    before = psutil.Process().memory_info().rss
    memory = Memory.load(path) if loading else filled(100_000, 2500, Wide.action_space)
    if not loading:
        memory.save(path)
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return (peak - before) / memory.nbytes - 1


if __name__ == "__main__":
    use_one_core()
    with tempfile.TemporaryDirectory() as folder:
        with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
            ram = [pool.apply(extra_ram, (Path(folder, "large"), x)) for x in (False, True)]
        rows = in_training(Path(folder))
    rows.append(["extra RAM to save a 2 GB buffer, and to load it", f"{ram[0]:.1%}, {ram[1]:.1%}"])
    print_table(["Cost", "Share"], rows)
