"""What is compared, and where. Every option that the study varies is spelled out."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
from rooms import Room

Options = dict[str, float]
KEYS = {
    "lr": "agent.lr",
    "alpha": "memory.sampler.alpha",
    "beta": "memory.sampler.beta",
    "positive": "memory.retention.positive",
}
MEMORIES: dict[str, dict[str, Any]] = {
    "vanilla": {"memory": "vanilla"},
    "per-max": {"memory": "per", "priorities.newcomer": "max"},
    "per-error": {"memory": "per", "priorities.newcomer": "error"},
    "forgetting": {"memory": "prioritized-forgetting", "memory.retention.correct_bias": False},
    "corrected": {"memory": "prioritized-forgetting", "memory.retention.correct_bias": True},
}
FIFO = ("vanilla", "per-max", "per-error")
ALL = 100_000
"""A capacity that no run here fills, so that retention rules have nothing to do."""


class Condition(NamedTuple):
    task: str
    env: Callable[[], gym.Env]
    """A function, so that the task's preset, which was tuned for `vanilla`, stays out."""
    settings: dict[str, Any]
    tuned_on: str | None = None
    """The condition in which the options are chosen. With None, they are the presets' own."""
    tuning_seeds: int = 4
    seeds: int = 10
    memories: tuple[str, ...] = tuple(MEMORIES)


def _dqn(steps: int, batch: int, every: int, capacity: int, **agent: Any) -> dict[str, Any]:
    """The default DQN, fitted to a short run."""
    return {
        "steps": steps,
        "schedule_steps": steps,
        "num_envs": 8,
        "batch_size": batch,
        "train_every": every,
        "memory.capacity": capacity,
        "eval.every": steps // 10,
        "agent": {"epsilon_steps": steps // 2, "target_every": 400, **agent},
    }


def room(
    width: float = 0.3, capacity: int = 2000, batch: int = 16, every: int = 32, **more: Any
) -> Condition:
    settings = _dqn(24_000, batch, every, capacity, gamma=0.95, epsilon_steps=18_000)
    more = {"tuned_on": "room", "tuning_seeds": 6} | more
    return Condition(f"Room, target {width}", partial(Room, width), settings, **more)


def cartpole(capacity: int, every: int, **more: Any) -> Condition:
    settings = _dqn(24_000, 32, every, capacity) | {"eval.episodes": 3}
    return Condition("CartPole", partial(gym.make, "CartPole-v1"), settings, **more)


def lake(capacity: int, every: int, **more: Any) -> Condition:
    settings = _dqn(24_000, 32, every, capacity, gamma=0.97) | {"eval.episodes": 20}
    return Condition("FrozenLake", partial(gym.make, "FrozenLake-v1"), settings, **more)


def breakout(capacity: int, every: int, **more: Any) -> Condition:
    settings = _dqn(40_000, 32, every, capacity, hidden=[64]) | {"eval.time_limit": 500}
    return Condition("MinAtar Breakout", _breakout, settings, **more)


def _breakout() -> gym.Env:
    from minatar.gym import BaseEnv

    return BaseEnv("breakout", use_minimal_action_set=True)  # MinAtar/Breakout-v1


CONDITIONS = {
    "room": room(seeds=16),
    "room-untuned": room(tuned_on=None, memories=(*FIFO, "forgetting")),
    "room-wide": room(width=0.6),
    "room-wider": room(width=1.2),
    "room-500": room(capacity=500),
    "room-all": room(capacity=ALL, memories=FIFO),
    "room-batch": room(batch=128, memories=FIFO),
    "room-8": room(every=2),
    "cartpole-scarce": cartpole(2000, 32, tuned_on="cartpole-scarce"),
    "lake-scarce": lake(2000, 32, tuned_on="lake-scarce"),
    "breakout-scarce": breakout(2000, 32, tuned_on="breakout-scarce", tuning_seeds=2, seeds=8),
    "cartpole-ample": cartpole(ALL, 4, memories=FIFO),
    "lake-ample": lake(ALL, 4, memories=FIFO),
    "breakout-ample": breakout(ALL, 8, memories=FIFO, seeds=6),
}
