"""Relive's memory beside its peers': full buffers of 1M, 17 + 6 floats, batches of 256."""

import argparse
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from harness import microseconds, print_table, use_one_core

from relive.memory import Memory, Proportional, Rank, SharedStorage, Surprise, Uniform

OBS, ACTION, BATCH = Box(-1, 1, (17,)), Box(-1, 1, (6,)), 256
rng = np.random.default_rng(0)
obs, next_obs = rng.random((2, 17), np.float32)
action = rng.random(6, np.float32)
errors = itertools.cycle(rng.exponential(size=(1009, BATCH)).astype(np.float32))
Operations = dict[str, Callable[[], object]]


def columns(size: int) -> dict[str, np.ndarray]:
    states = rng.random((size + 1, 17), np.float32)
    return {
        "obs": states[:-1],
        "act": rng.random((size, 6), np.float32),
        "rew": rng.random(size, np.float32),
        "next_obs": states[1:],
        "done": np.zeros(size, bool),
    }


def relive(size: int, **parts: Any) -> Operations:
    memory = Memory(size, OBS, ACTION, seed=0, **parts)
    for _ in range(size // 100_000):
        data = columns(100_000)
        memory.extend(*data.values(), data["done"])  # type: ignore[call-arg]
        memory.end_episode()
    start, same = memory.sampler.rng.bit_generator.state, np.ones(BATCH, np.float32)

    there_and_back = itertools.cycle([(obs, next_obs), (next_obs, obs)])

    def add() -> None:
        before, after = next(there_and_back)  # So that each step is linked to the last.
        memory.add(before, action, 1.0, after, False, False)

    def again() -> None:
        memory.sampler.rng.bit_generator.state = start
        memory.update_priorities(memory.sample(BATCH).ids, same)

    return {
        "again": again,
        "add": add,
        "sample": lambda: memory.sample(BATCH),
        "update": lambda: memory.update_priorities(memory.sample(BATCH).ids, next(errors)),
    }


def cpprb(size: int, prioritized: bool) -> Operations:
    import cpprb

    shapes = {"obs": 17, "act": 6, "rew": 1, "next_obs": 17, "done": 1}
    kind = cpprb.PrioritizedReplayBuffer if prioritized else cpprb.ReplayBuffer
    buffer = kind(size, {name: {"shape": shape} for name, shape in shapes.items()})
    buffer.add(**columns(size))
    return {
        "add": lambda: buffer.add(obs=obs, act=action, rew=1.0, next_obs=next_obs, done=False),
        "sample": lambda: buffer.sample(BATCH),
        "update": lambda: buffer.update_priorities(buffer.sample(BATCH)["indexes"], next(errors)),
    }


def stable_baselines(size: int) -> Operations:
    from stable_baselines3.common.buffers import ReplayBuffer

    buffer = ReplayBuffer(size, OBS, ACTION, device="cpu")
    step: Any = obs[None], next_obs[None], action[None], np.ones(1), np.zeros(1, bool), [{}]
    for _ in range(size):
        buffer.add(*step)
    return {"add": lambda: buffer.add(*step), "sample": lambda: buffer.sample(BATCH)}


def tianshou(size: int, prioritized: bool) -> Operations:
    from tianshou.data import Batch, PrioritizedReplayBuffer, ReplayBuffer

    data = columns(size)
    states, actions, rewards, following, done = data.values()
    full = ReplayBuffer.from_data(states, actions, rewards, done, done, done, following)
    buffer = PrioritizedReplayBuffer(size, 0.6, 0.4) if prioritized else ReplayBuffer(size)
    buffer.update(full)
    step = {"obs": obs, "act": action, "rew": 1.0, "obs_next": next_obs}
    return {
        "add": lambda: buffer.add(Batch(**step, terminated=False, truncated=False)),
        "sample": lambda: buffer.sample(BATCH),
        "update": lambda: buffer.update_weight(buffer.sample(BATCH)[1], next(errors)),
    }


def beside_peers(size: int = 1_000_000) -> None:
    uniform = {
        "Relive": relive(size),
        "cpprb": cpprb(size, False),
        "SB3": stable_baselines(size),
        "Tianshou": tianshou(size, False),
    }
    prioritized = {
        "Relive": relive(size, sampler=Proportional()),
        "cpprb": cpprb(size, True),
        "Tianshou": tianshou(size, True),
    }
    rows = []
    for title, buffers, operation in [
        ("prioritized sample and update", prioritized, "update"),
        ("uniform sample", uniform, "sample"),
        ("uniform add", uniform, "add"),
        ("prioritized add", prioritized, "add"),
    ]:
        times = microseconds({name: calls[operation] for name, calls in buffers.items()})
        ratio = min(t for name, t in times.items() if name != "Relive") / times["Relive"]
        cells = [f"{times[name]:.1f}" if name in times else "-" for name in uniform]
        rows.append([title, *cells, f"{ratio:.1f}×"])
    print_table(["µs", *uniform, "Against the fastest"], rows)


def as_it_grows() -> None:
    """Drawing the same batch again does the same work with no cache misses."""
    sizes, rows = (100_000, 1_000_000, 10_000_000), []
    kinds: dict[str, Callable[[], dict[str, Any]]] = {
        "vanilla": dict,
        "ring": lambda: {"storage": SharedStorage(), "sampler": Uniform(replacement=True)},
        "per": lambda: {"sampler": Proportional()},
        "rank with surprise": lambda: {"sampler": Rank(), "retention": Surprise()},
    }

    def row(title: str, work: list[Callable[[], object]]) -> list[str]:
        times = list(microseconds({str(i): call for i, call in enumerate(work)}, rounds=9).values())
        return [title, *(f"{t:.1f}" for t in times), f"{times[2] / times[0]:.1f}×"]

    for kind, parts in kinds.items():
        memories = [relive(size, **parts()) for size in sizes]
        titles = {"again": "the same batch again", "update": "sample and update", "add": "add"}
        for operation, title in titles.items():
            rows.append(row(f"{kind}: {title}", [memory[operation] for memory in memories]))
        del memories
    print_table(["µs", "100k", "1M", "10M", "Growth"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--growth", action="store_true", help="Relive alone, from 100k to 10M")
    use_one_core()
    as_it_grows() if parser.parse_args().growth else beside_peers()
