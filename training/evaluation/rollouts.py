"""Playing whole episodes with a policy and no exploration."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...agents import Agent, Policy
from ..envs.adapter import Adapter, own_global_generators
from ..envs.factory import time_limit
from ..envs.info import SUCCESS, read_info
from ..envs.normalizers import Statistics
from ..envs.observation_format import as_batch

PAUSE_SECONDS = 1.0
"""Training and evaluation show where they are at least this often, if their steps allow."""


class Played(NamedTuple):
    first_obs: Any
    rewards: list[float]
    """As the agent would get them."""
    total: float
    """In the environment's own reward."""
    last_obs: Any
    terminated: bool
    cut: bool
    """Whether it was stopped by `Limits`."""
    success: float | str | None
    """The `is_success` of its last info."""


class Limits(NamedTuple):
    """The settings that cut an episode: the first only if the environment has no time limit."""

    max_steps: int
    time_limit: int | None

    def steps_in(self, env: Adapter) -> float:
        return min(math.inf if time_limit(env.env) else self.max_steps, self.time_limit or math.inf)

    def describe_cuts(self, played: Sequence[Played], prefix: str = "") -> str | None:
        lengths = [len(episode.rewards) for episode in played if episode.cut]
        if not lengths:
            return None
        key = "time_limit" if lengths[0] == self.time_limit else "max_steps"
        return (
            f"{len(lengths)} evaluation episode{'s were' if lengths[1:] else ' was'} cut at "
            f"{lengths[0]:,} steps. Set {prefix}{key} for another limit."
        )


class EvaluationProgress:
    """Counts an evaluation's episodes and steps, and shows them once it has taken a while."""

    def __init__(self, total: int, show: Callable[[str], object]) -> None:
        self.total, self.episode, self.steps = total, 0, 0
        self._show, self._next = show, time.monotonic() + PAUSE_SECONDS

    def episodes(self, count: int) -> Iterator[int]:
        for index in range(count):
            self.episode, self.steps = self.episode + 1, 0
            yield index

    def step(self) -> None:
        self.steps += 1
        if (now := time.monotonic()) >= self._next:
            self._next = now + PAUSE_SECONDS
            self._show(f"evaluating: episode {self.episode:,}/{self.total:,}, step {self.steps:,}")


def play(
    policy: Policy,
    env: Adapter,
    statistics: Statistics | None,
    seeds: Iterable[int],
    limits: Limits,
    watch: Callable[[], object] = lambda: None,
) -> Iterator[Played]:
    """An episode for each seed. Wrappers are frozen at `statistics`. `watch` precedes each step."""
    limit = limits.steps_in(env)
    for seed in seeds:
        rewards: list[float] = []
        own_rewards: list[float] = []
        terminated = truncated = False
        with own_global_generators(), env.normalizers.frozen(statistics):
            first = obs = env.reset(seed)
            while not (terminated or truncated) and len(rewards) < limit:
                watch()
                obs, reward, terminated, truncated, extra = env.step(policy(as_batch([obs]))[0])
                rewards.append(reward)
                own_rewards.append(reward if extra is None else extra.own_reward)
        success = read_info(env.info).get(SUCCESS)
        cut = not (terminated or truncated)
        yield Played(first, rewards, math.fsum(own_rewards), obs, terminated, cut, success)


def success_rate(played: Sequence[Played]) -> float | None:
    """None if no episode reports `is_success`. Otherwise one that is silent has failed."""
    reported = [x.success for x in played if isinstance(x.success, int | float)]
    return sum(success > 0 for success in reported) / len(played) if reported else None


def check_q(
    agent: Agent[Any], played: Sequence[Played], unit: float, clip: float | None
) -> dict[str, float]:
    """What the agent expected at the episodes' starts, and the discounted return that followed.

    Q looks past a time limit, so there the agent's estimate stands in for the rest.
    """
    gamma, limit = agent.options.gamma, clip or math.inf
    predicted = agent.value(as_batch([episode.first_obs for episode in played]))
    rest = agent.value(as_batch([episode.last_obs for episode in played]))
    obtained = [
        np.clip(np.multiply(episode.rewards, unit), -limit, limit)
        @ gamma ** np.arange(len(episode.rewards))
        + (0 if episode.terminated else gamma ** len(episode.rewards) * tail)
        for episode, tail in zip(played, rest.tolist(), strict=True)
    ]
    return {"q/predicted": float(predicted.mean()), "q/obtained": float(np.mean(obtained))}
