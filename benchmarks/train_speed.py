"""Whole training steps (environment, memory, update, logging) beside the peers', on one core.

RLtools compiles itself on first use, and needs a C++ compiler and OpenBLAS's headers.
"""

import argparse
import os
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
Timer = Callable[[], float]
"""Trains for about a second, and returns the seconds a step."""


def relive(env: str, agent: str, width: int, steps: int, *more: str) -> Timer:
    def timer() -> float:
        """The difference between two lengths of one run, so that no warm-up step is counted."""
        with tempfile.TemporaryDirectory() as folder:
            run_command(
                "train", f"env={env}", f"agent={agent}", f"agent.hidden=[{width},{width}]",
                f"batch_size={width}", f"warmup={WARMUP}", f"steps={WARMUP + 50}", "train_every=1",
                "n_step=1", "agent.scale_obs=false", "eval.every=0", "eval.episodes=1",
                f"out={folder}", *more,
            )  # fmt: skip
            before = read_json(Path(folder, "summary.json"))["train_seconds"]
            run_command("train", f"resume={folder}", f"steps={WARMUP + 50 + steps}")
            return float(read_json(Path(folder, "summary.json"))["train_seconds"] - before) / steps

    return timer


def stable_baselines(env: str, agent: str, width: int, steps: int) -> Timer:
    import stable_baselines3

    model = getattr(stable_baselines3, agent.upper())(
        "MlpPolicy", env, learning_starts=WARMUP, batch_size=width, train_freq=1,
        policy_kwargs={"net_arch": [width, width]}, device="cpu", seed=0,
    )  # fmt: skip
    model.learn(WARMUP + 50)
    return _timing(lambda: model.learn(steps, reset_num_timesteps=False), steps)


def rltools_td3(steps: int) -> Timer:
    os.environ["RL_TOOLS_DISABLE_MKL"] = "1"  # It refuses MKL beside torch, and takes OpenBLAS.
    import gymnasium as gym
    import rltools

    def make() -> Any:
        env = gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), -1, 1)
        env.reset(seed=0)
        return env

    state = rltools.TD3(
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


def steps_table() -> None:
    pendulum, cartpole = "Pendulum-v1", "CartPole-v1"
    ddpg, td3 = (stable_baselines(pendulum, agent, 64, 250) for agent in ("ddpg", "td3"))
    work = [
        ("DDPG 64×64, batch 64", relive(pendulum, "ddpg", 64, 4000), "SB3", ddpg),
        ("the same with PER", relive(pendulum, "ddpg", 64, 4000, "memory=per"), "SB3", ddpg),
        ("the same on torch", relive(pendulum, "ddpg", 64, 500, "agent.engine=torch"), "SB3", ddpg),
        ("TD3 64×64, batch 64", relive(pendulum, "td3", 64, 4000), "SB3", td3),
        ("the same", relive(pendulum, "td3", 64, 4000), "RLtools", rltools_td3(4000)),
        (
            "DQN 64×64, batch 64",
            relive(cartpole, "dqn", 64, 6000, "agent.double=false", "agent.loss=huber"),
            "SB3",
            stable_baselines(cartpole, "dqn", 64, 500),
        ),
        (
            "DDPG 256×256, batch 256",
            relive(pendulum, "ddpg", 256, 150),
            "SB3",
            stable_baselines(pendulum, "ddpg", 256, 80),
        ),
    ]

    def row(title: str, ours: Timer, peer: str, theirs: Timer) -> list[str]:
        pairs = [(ours() * 1e6, theirs() * 1e6) for _ in range(ROUNDS)]
        us, them = (statistics.median(times) for times in zip(*pairs, strict=True))
        return [title, f"{us:,.0f}", f"{peer} {them:,.0f}", f"{them / us:.2f}×"]

    print_table(["One update a step", "Relive, µs", "Peer, µs", "Ratio"], (row(*w) for w in work))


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
    use_one_core()
    process_table() if parser.parse_args().process else steps_table()
