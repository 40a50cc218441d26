"""Playing whole episodes with a policy and no exploration."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ..agents import Policy
from .adapter import Adapter, own_global_generators
from .environments import has_time_limit


def play(
    policy: Policy,
    env: Adapter,
    seeds: Iterable[int],
    max_steps: int,
    watch: Callable[[], object] = lambda: None,
) -> Iterator[tuple[float, bool]]:
    """Each episode's return, and whether it was cut at `max_steps` for want of a time limit.

    `watch` is called before each step.
    """
    limit = None if has_time_limit(env.env) else max_steps
    for seed in seeds:
        total, steps, over = 0.0, 0, False
        with own_global_generators():
            obs = env.reset(seed)
            while not over and steps != limit:
                watch()
                obs, reward, terminated, truncated = env.step(policy(np.array([obs]))[0])
                total, steps, over = total + reward, steps + 1, terminated or truncated
        yield total, not over


def describe_cuts(cut: int, max_steps: int, key: str) -> str:
    return (
        f"{cut} evaluation episode{'s were' if cut > 1 else ' was'} cut at {max_steps:,} steps. "
        f"Set {key} for another limit."
    )
