"""Whole training steps (environment, memory, update, logging) beside the peers', on one core.

RLtools compiles itself on first use, and needs a C++ compiler and OpenBLAS's headers.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import ROOT, print_table, read_json, run_command, use_one_core

WARMUP, ROUNDS = 256, 5
LIKE_THEIRS = {
    "dqn": ["agent.layer_norm=false", "agent.double=false", "agent.loss=huber"],
    "td3": ["agent.layer_norm=false"],
    "sac": ["agent.layer_norm=false", "agent.actor_delay=1"],
}
"""The same networks and updates as the peers have."""
LIKE_THEIR_ATARI = "memory.capacity=1e4", "agent.double=false", "agent.epsilon=0.05"
Timer = Callable[[], float]
"""Trains for about a second, and returns the seconds a step."""


def relive(env: str, agent: str, width: int, steps: int, *more: str) -> Timer:
    sizes = f"agent.hidden=[{width},{width}]", f"batch_size={width}", "train_every=1", "n_step=1"
    return command(steps, f"env={env}", f"agent={agent}", *sizes, *more)


def command(steps: int, *keys: str) -> Timer:
    def timer() -> float:
        """A long stretch of one run less a short one, so that no start-up cost is counted."""
        with tempfile.TemporaryDirectory() as folder:
            quiet = "eval.every=0", "eval.episodes=1", "eval.max_steps=1", f"warmup={WARMUP}"
            run_command("train", *quiet, *keys, f"steps={WARMUP + 20}", f"out={folder}")
            seconds = []
            for more in (20, 40, 60 + steps):
                if seconds:
                    run_command("train", f"resume={folder}", f"steps={WARMUP + more}")
                seconds.append(read_json(Path(folder, "summary.json"))["train_seconds"])
            return float(seconds[2] - 2 * seconds[1] + seconds[0]) / steps

    return timer


def stable_baselines(env: str, agent: str, width: int, steps: int) -> Timer:
    import stable_baselines3

    model = getattr(stable_baselines3, agent.upper())(
        "MlpPolicy", env, learning_starts=WARMUP, batch_size=width, train_freq=1,
        policy_kwargs={"net_arch": [width, width]}, device="cpu", seed=0,
    )  # fmt: skip
    model.learn(WARMUP + 50)
    return _timing(lambda: model.learn(steps, reset_num_timesteps=False), steps)


def stable_baselines_atari(steps: int) -> Timer:
    import ale_py  # noqa: F401
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    envs = VecFrameStack(make_atari_env("PongNoFrameskip-v4", seed=0), 4)
    model = DQN("CnnPolicy", envs, buffer_size=10_000, learning_starts=WARMUP, device="cpu")
    model.learn(WARMUP + 20)
    return _timing(lambda: model.learn(steps, reset_num_timesteps=False), steps)


def rltools(agent: str, steps: int) -> Timer:
    os.environ["RL_TOOLS_DISABLE_MKL"] = "1"  # It refuses MKL beside torch, and takes OpenBLAS.
    import gymnasium as gym
    import rltools as library

    def make() -> Any:
        env = gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), -1, 1)
        env.reset(seed=0)
        return env

    state = getattr(library, agent.upper())(
        make, enable_evaluation=False, ACTOR_BATCH_SIZE=64, CRITIC_BATCH_SIZE=64,
        N_WARMUP_STEPS=WARMUP, STEP_LIMIT=100_000,
    ).State(0)  # fmt: skip
    for _ in range(WARMUP + 50):
        state.step()
    return _timing(lambda: [state.step() for _ in range(steps)], steps)


def _timing(work: Callable[[], object], steps: int) -> Timer:
    def timer() -> float:
        start = time.perf_counter()
        work()
        return (time.perf_counter() - start) / steps

    return timer


def comparisons() -> dict[str, Callable[[], tuple[Timer, Timer]]]:
    swing, pole = "own_edits:pendulum", "own_edits:cart_pole"

    def against_sb3(env: str, agent: str, width: int, steps: int) -> tuple[Timer, Timer]:
        name = {swing: "Pendulum-v1", pole: "CartPole-v1"}[env]
        theirs = stable_baselines(name, agent, width, steps // (20 if width == 64 else 3))
        return relive(env, agent, width, steps, *LIKE_THEIRS.get(agent, [])), theirs

    def against_rltools(agent: str) -> tuple[Timer, Timer]:
        return relive(swing, agent, 64, 5000, *LIKE_THEIRS[agent]), rltools(agent, 5000)

    def against_torch(agent: str, *keys: str) -> tuple[Timer, Timer]:
        ours = relive(swing, agent, 64, 4000, *keys, "agent.engine=fused")
        return ours, relive(swing, agent, 64, 500, *keys, "agent.engine=torch")

    def two_threads() -> tuple[Timer, Timer]:
        os.sched_setaffinity(0, range(os.cpu_count() or 1))
        return tuple(relive(swing, "sac", 256, 300, f"threads={n}") for n in (2, 1))

    return {
        "DQN | SB3": lambda: against_sb3(pole, "dqn", 64, 8000),
        "TD3 | SB3": lambda: against_sb3(swing, "td3", 64, 6000),
        "SAC | SB3": lambda: against_sb3(swing, "sac", 64, 4000),
        "TD3 | RLtools": lambda: against_rltools("td3"),
        "SAC | RLtools": lambda: against_rltools("sac"),
        "DDPG with a user's loss | our torch engine": lambda: against_torch("own_edits:LogCosh"),
        "DDPG with a user's residual network | our torch engine": lambda: against_torch(
            "ddpg", "agent.network=own_edits:Residual"
        ),
        "SAC 256×256, batch 256 | SB3": lambda: against_sb3(swing, "sac", 256, 240),
        "DQN on Pong, an update in 4 steps | SB3": lambda: (
            command(400, "env=PongNoFrameskip-v4", *LIKE_THEIR_ATARI),
            stable_baselines_atari(400),
        ),
        "SAC 256×256 with threads=2 | one thread": two_threads,
    }


def steps_table(only: str) -> None:
    def row(title: str, ours: Timer, theirs: Timer) -> list[str]:
        pairs = [(ours() * 1e6, theirs() * 1e6) for _ in range(ROUNDS)]
        us, them = (statistics.median(times) for times in zip(*pairs, strict=True))
        return [title, f"{us:,.0f}", f"{them:,.0f}", f"{them / us:.2f}×"]

    chosen = {k: x for k, x in comparisons().items() if re.search(only, k)}
    header = ["Agent", "Peer", "Relive, µs", "Peer, µs", "Ratio"]
    print_table(header, (row(title, *timers()) for title, timers in chosen.items()))


ZOO_DDPG = """
import numpy as np
from stable_baselines3 import DDPG
from stable_baselines3.common.noise import NormalActionNoise
DDPG("MlpPolicy", "Pendulum-v1", gamma=0.98, buffer_size=200_000, learning_starts=10_000,
     action_noise=NormalActionNoise(np.zeros(1), np.full(1, 0.1)), learning_rate=1e-3,
     batch_size=256, policy_kwargs={"net_arch": [400, 300]}, seed=0).learn(20_000)
"""


def process_table() -> None:
    """`train.py env=Pendulum memory=per` against SB3's DDPG with its zoo's settings."""

    def seconds(*arguments: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, *arguments], cwd=folder, check=True, capture_output=True
            )
            return time.perf_counter() - start

    command = str(ROOT / "train.py"), "env=Pendulum", "memory=per"
    seconds(*command, "steps=1100")  # Fills the kernels' cache.
    first, theirs, last = seconds(*command), seconds("-c", ZOO_DDPG), seconds(*command)
    ours = (first + last) / 2
    row = [f"{ours:.1f}", f"{theirs:.0f}", f"{theirs / ours:.1f}×"]
    print_table(["Relive, s", "SB3, s", "Ratio"], [row])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--process", action="store_true", help=process_table.__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression of rows to run")
    options = parser.parse_args()
    use_one_core()
    process_table() if options.process else steps_table(options.only)
