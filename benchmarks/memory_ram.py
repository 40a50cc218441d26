"""Growth of resident memory per Atari transition: 4×84×84 bytes, FIFO, filled 1.5 times over."""

import multiprocessing
from collections.abc import Iterator
from typing import Any

import numpy as np
import psutil
from gymnasium.spaces import Box, Discrete
from harness import print_table

from relive.memory import Memory, SharedStorage

CAPACITY, EPISODE = 50_000, 1000
SPACES: Any = Box(0, 255, (4, 84, 84), np.uint8), Discrete(6)


def steps(count: int) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
    """Frame stacks as Gymnasium makes them. No two frames are alike."""
    rng = np.random.default_rng(0)
    for step in range(count):
        frames = np.frombuffer(rng.bytes(2 * 84 * 84), np.uint8).reshape(2, 1, 84, 84)
        if step % EPISODE == 0:
            obs = frames[0].repeat(4, axis=0)
        next_obs = np.concatenate([obs[1:], frames[1]])
        yield obs, next_obs, (step + 1) % EPISODE == 0
        obs = next_obs


def relive(capacity: int) -> object:
    memory = Memory(capacity, *SPACES, storage=SharedStorage(frames=4))
    for obs, next_obs, done in steps(capacity * 3 // 2):
        memory.add(obs, 0, 0.0, next_obs, done, False)
    return memory


def stable_baselines(capacity: int) -> object:
    from stable_baselines3.common.buffers import ReplayBuffer

    buffer = ReplayBuffer(capacity, SPACES[0], SPACES[1], device="cpu")
    for obs, next_obs, done in steps(capacity * 3 // 2):
        buffer.add(obs[None], next_obs[None], np.zeros(1), np.zeros(1), np.array([done]), [{}])
    return buffer


def bytes_each(fill: Any) -> float:
    fill(100)  # Loads the code, which is not the buffer's cost.
    before = psutil.Process().memory_info().rss
    _held = fill(CAPACITY)
    return (psutil.Process().memory_info().rss - before) / CAPACITY


if __name__ == "__main__":
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        ours, theirs = (pool.apply(bytes_each, (fill,)) for fill in (relive, stable_baselines))
    row = [f"{ours:,.0f}", f"{theirs:,.0f}", f"{theirs / ours:.1f}×"]
    print_table(["Relive, bytes", "SB3, bytes", "Ratio"], [row])
