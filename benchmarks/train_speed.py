"""Whole training steps (environment, memory, update, logging) beside the peers', on one core.

RLtools compiles itself on first use, and needs a C++ compiler and OpenBLAS's headers. The rows with
`threads=2` need two free cores.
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
from typing import Any

from harness import ROOT, print_table, run_command, use_one_core

CORES = os.sched_getaffinity(0)
WARMUP, ROUNDS = 400, 5
SWING, POLE = "own_edits:pendulum", "own_edits:cart_pole"
PLAIN = (
    "layer_norm=false normalize_obs=false normalize_reward=false heavy_tails=false weight_decay=0 "
    "lr_final=null"
)
GAUSSIAN = "loss=mse max_grad_norm=null tau=0.005 noise=gaussian sigma=0.1 sigma_final=null"
LIKE_THEIRS = {
    "dqn": "double=false advantage_learning=0 dueling=false loss=huber max_grad_norm=10 "
    "target_every=10000 epsilon=0.05 epsilon_final=0.05 epsilon_hold=1",
    "ddpg": f"{GAUSSIAN} twin=false smoothing=0 actor_delay=1",
    "td3": f"{GAUSSIAN} twin=true smoothing=0.2 actor_delay=2",
    "sac": "loss=mse max_grad_norm=null tau=0.005 twin=true bootstrap=min actor_maximizes=min "
    "actor_delay=1 ou_theta=1 target_entropy=-1",
}
"""With `PLAIN`, the same networks, updates and exploration as the peers have."""
PONG = (
    "env=PongNoFrameskip-v4 agent=dqn agent.hidden=[512] batch_size=32 train_every=4 n_step=1 "
    "agent.convolutions=[[32,8,4],[64,4,2],[64,3,1]] agent.subtract_background=false "
    "memory.capacity=1e4"
)
Timer = Callable[[], float]
"""Trains for a second or a few, and returns the seconds a step."""


def like_theirs(agent: str) -> list[str]:
    return [f"agent.{key}" for key in f"{PLAIN} {LIKE_THEIRS[agent]}".split()]


def relive(agent: str, width: int, steps: int, *more: str) -> Timer:
    """`more` may override any key."""
    keys = f"env={POLE if agent == 'dqn' else SWING}", f"agent={agent}", *like_theirs(agent)
    sizes = f"agent.hidden=[{width},{width}]", f"batch_size={width}", "train_every=1", "n_step=1"
    return command(steps, *keys, *sizes, *more)


def relive_atari(steps: int, *more: str) -> Timer:
    return command(steps, *PONG.split(), *like_theirs("dqn"), *more)


def command(steps: int, *keys: str) -> Timer:
    """Times `steps`, a multiple of 200, once the update has been recorded and has run a while."""
    from own_edits import TIMES

    first = WARMUP + 200 * (1 + steps // 1000)
    run = f"warmup={WARMUP} steps={first + steps + 1} eval.episodes=0 log.hook=own_edits:note_time"
    latest = {key.partition("=")[0]: key for key in (*keys, *run.split(), "log.every=200")}

    def timer() -> float:
        with tempfile.TemporaryDirectory() as folder:
            run_command("train", *latest.values(), f"out={folder}")
        return (TIMES[first + steps] - TIMES[first]) / steps

    return timer


def stable_baselines(agent: str, width: int, steps: int) -> Timer:
    import numpy as np
    import stable_baselines3
    from stable_baselines3.common.noise import NormalActionNoise

    noise = {"action_noise": NormalActionNoise(np.zeros(1), np.full(1, 0.1))}
    exploring = {"dqn": {"exploration_initial_eps": 0.05}, "sac": {}}.get(agent, noise)
    model = getattr(stable_baselines3, agent.upper())(
        "MlpPolicy", "CartPole-v1" if agent == "dqn" else "Pendulum-v1", learning_starts=WARMUP,
        batch_size=width, train_freq=1, policy_kwargs={"net_arch": [width, width]}, device="cpu",
        seed=0, **exploring,
    )  # fmt: skip
    model.learn(WARMUP + 50)
    return _timing(lambda: model.learn(steps, reset_num_timesteps=False), steps)


def stable_baselines_atari(steps: int) -> Timer:
    import ale_py  # noqa: F401
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    model = DQN(
        "CnnPolicy", VecFrameStack(make_atari_env("PongNoFrameskip-v4", seed=0), 4),
        buffer_size=10_000, learning_starts=WARMUP, batch_size=32, train_freq=4,
        exploration_initial_eps=0.05, device="cpu",
    )  # fmt: skip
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
    def against_sb3(agent: str, width: int = 64) -> tuple[Timer, Timer]:
        ours, theirs = (5000, 300) if width == 64 else (200, 80)
        return relive(agent, width, ours), stable_baselines(agent, width, theirs)

    def against_rltools(agent: str) -> tuple[Timer, Timer]:
        return relive(agent, 64, 5000), rltools(agent, 5000)

    def against_plain(agent: str, *keys: str) -> tuple[Timer, Timer]:
        return relive(agent, 64, 5000, *keys), relive(agent, 64, 5000)

    def against_torch(*keys: str) -> tuple[Timer, Timer]:
        ours = relive("ddpg", 64, 4000, *keys, "agent.engine=fused")
        return ours, relive("ddpg", 64, 400, *keys, "agent.engine=torch")

    def two_threads(make: Callable[[str], Timer]) -> tuple[Timer, Timer]:
        os.sched_setaffinity(0, CORES)  # For good, so these rows come last.
        return make("threads=2"), make("threads=1")

    robust = [f"agent.{key}=true" for key in ("normalize_obs", "normalize_reward", "heavy_tails")]
    return {
        "DQN | SB3": lambda: against_sb3("dqn"),
        "DDPG | SB3": lambda: against_sb3("ddpg"),
        "TD3 | SB3": lambda: against_sb3("td3"),
        "SAC | SB3": lambda: against_sb3("sac"),
        "TD3 | RLtools": lambda: against_rltools("td3"),
        "SAC | RLtools": lambda: against_rltools("sac"),
        "DQN with memory=per | our vanilla": lambda: against_plain("dqn", "memory=per"),
        "DDPG with memory=per | our vanilla": lambda: against_plain("ddpg", "memory=per"),
        "TD3 with normalization | ours without": lambda: against_plain("td3", *robust),
        "DDPG with a user's loss | our torch engine": lambda: against_torch(
            "agent=own_edits:LogCosh"
        ),
        "DDPG with a user's residual network | our torch engine": lambda: against_torch(
            "agent.network=own_edits:Residual"
        ),
        "SAC 256×256, batch 256 | SB3": lambda: against_sb3("sac", 256),
        "DQN on Pong, an update in 4 steps | SB3": lambda: (
            relive_atari(400),
            stable_baselines_atari(400),
        ),
        "SAC 256×256 with threads=2 | one thread": lambda: two_threads(
            lambda key: relive("sac", 256, 200, key)
        ),
        "DQN on Pong with threads=2 | one thread": lambda: two_threads(
            lambda key: relive_atari(400, key)
        ),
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
