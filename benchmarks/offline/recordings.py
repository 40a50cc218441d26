"""The tasks, and three kinds of logs of each: from a half-trained policy, and from its training."""

import contextlib
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from relive.training import evaluate, load_policy, train

KINDS = "exact", "noisy", "buffer"
NOISE = 0.2
"""The standard deviation in halves of an action's range, or the share of random choices."""
_SCORE = "metadata/score"
_COLUMNS = "observations", "actions", "next_observations", "rewards", "terminals", "timeouts"


class Task(NamedTuple):
    id: str
    random: float
    online: float
    """What an online run of a few hundred thousand steps, or fewer, scores."""
    halfway: float
    """The controller is the first policy of a slow online run that scores this much."""
    teacher: dict[str, Any]
    steps: int = 30_000
    episodes: int = 30


TASKS = {
    "Pendulum": Task("Pendulum-v1", -1230, -150, -800, {"agent": "td3", "train_every": 8}),
    "Hopper": Task("Hopper-v5", 18, 3134, 800, {"agent": "sac"}, 50_000, 10),
    "CartPole": Task("CartPole-v1", 22, 500, 150, {"train_every": 32}),
    "Acrobot": Task("Acrobot-v1", -499, -79, -300, {"train_every": 16}),
    "LunarLander": Task("LunarLander-v3", -180, 235, 0, {"train_every": 4}, 50_000, 50),
}


def logs_of(name: str, seed: int, folder: Path) -> dict[str, Path]:
    """A file for each of `KINDS`. They are made once, and kept in `folder`."""
    task, run = TASKS[name], folder / f"{name}_{seed}"
    files = {kind: folder / f"{name}_{seed}_{kind}.npz" for kind in KINDS}
    if files["buffer"].exists():
        return files
    stopping = {"eval.every": 1000, "eval.episodes": 5, "eval.stop_at": task.halfway}
    train(name, {**task.teacher, **stopping, "seed": seed, "out": run}, quiet=True)
    policy, rng = load_policy(run), np.random.default_rng(seed)
    with contextlib.closing(gym.make(task.id)) as env:
        space: Any = env.action_space

        def noisy(obs: Any) -> Any:
            if isinstance(space, gym.spaces.Discrete):
                return rng.integers(space.n) if rng.random() < NOISE else policy(obs)
            action = policy(obs) + NOISE * space.high * rng.standard_normal(space.shape)
            return np.clip(action, space.low, space.high)

        for kind, controller in ("exact", policy), ("noisy", noisy):
            rows: list[Any] = []
            while len(rows) < task.steps:
                rows += play(env, controller, int(rng.integers(2**31)))
            arrays = dict(zip(_COLUMNS, zip(*rows, strict=True), strict=True))
            np.savez(files[kind], **arrays, **{_SCORE: score(name, controller)})
    evaluate(run, export=files["buffer"], quiet=True)
    shutil.rmtree(run)
    return files


def play(env: gym.Env, policy: Callable[[Any], Any], seed: int) -> list[tuple[Any, ...]]:
    (obs, _), rows = env.reset(seed=seed), []
    while not (rows and any(rows[-1][-2:])):
        action = policy(obs)
        rows.append((obs, action, *env.step(action)[:4]))
        obs = rows[-1][2]
    return rows


def score(name: str, policy: Callable[[Any], Any]) -> float:
    task = TASKS[name]
    with contextlib.closing(gym.make(task.id)) as env:
        rows = [row for seed in range(task.episodes) for row in play(env, policy, seed)]
    return sum(float(row[3]) for row in rows) / task.episodes


def controllers_score(file: Path) -> float:
    """On the episodes of `score`. For a buffer, it is the mean return of the logged ones."""
    with np.load(file) as logs:
        if _SCORE in logs:
            return float(logs[_SCORE])
        return float(logs["rewards"].sum() / (logs["terminals"] | logs["timeouts"]).sum())
