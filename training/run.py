"""Everything that a run consists of, built from its settings."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import scipy.linalg  # noqa: F401  # Loads the kernels' BLAS, so that its threads can be limited.
import torch
from gymnasium.spaces import Box, Discrete
from threadpoolctl import threadpool_limits

from ..agents import build_agent
from ..agents.encoding import is_bounded
from ..memory import Memory
from ..memory.state import check_leaf, map_leaves
from .adapter import Adapter
from .board import Board
from .environments import make_env
from .episodes import Episodes
from .errors import UsageError, blaming
from .imports import instantiate
from .seeds import Use, derive
from .settings import PART_BASES, Settings, agent_settings


@dataclass
class Progress:
    step: int = 0
    updates: int = 0
    preloaded: int = 0
    """Transitions from `load_buffer`, which count towards the warm-up."""
    logged_at: int = 0
    evaluated_at: int = 0
    eval_returns: list[float] = field(default_factory=list)
    seconds: dict[str, float] = field(
        default_factory=lambda: {"train": 0.0, "eval": 0.0, "checkpoint": 0.0}
    )

    @contextlib.contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[activity] += time.perf_counter() - start


class Run:
    """Building one checks every setting and touches no file."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        limit_threads(settings.threads)
        _check_device(settings.device)
        self.eval_env = Adapter(make_env(settings.env))
        spaces: tuple[Any, Any] = (
            self.eval_env.observe.space,
            getattr(self.eval_env.env, "action_space", None),
        )
        cls, engine, options = agent_settings(settings)
        _check_actions(spaces[1], cls.action_type, settings.choices["agent"])
        self.memory = _build_memory(settings, *spaces)
        with blaming("agent"):
            self.agent, self.why_not_fused = build_agent(
                cls, *spaces, options, derive(settings.seed, Use.AGENT), engine, settings.device
            )
        self.episodes = Episodes(settings)
        self.board = Board()
        self.progress = Progress()

    def close(self) -> None:
        self.episodes.close()
        self.eval_env.close()


def limit_threads(count: int) -> None:
    """Small products are slower on many threads, and runs side by side would fight over cores."""
    torch.set_num_threads(count)
    threadpool_limits(count)


def _build_memory(settings: Settings, observation_space: Any, action_space: Any) -> Memory:
    parts = {
        name: instantiate(f"memory.{name}", getattr(settings.memory, name), base)
        for name, base in PART_BASES.items()
    }
    seed = derive(settings.seed, Use.MEMORY)
    with blaming("memory"):
        memory = Memory(settings.memory.capacity, observation_space, action_space, seed, **parts)
        map_leaves(memory.state(), check_leaf)  # Now, rather than at the first checkpoint.
    return memory


def _check_actions(space: object, wanted: type, agent: str) -> None:
    if not isinstance(space, Discrete | Box):
        raise UsageError(
            f"actions must be Discrete or a bounded Box, not {type(space).__name__} ({space}). "
            "Convert them with a gymnasium.ActionWrapper in env.wrappers"
        )
    if isinstance(space, Box) and not is_bounded(space).all():
        raise UsageError(
            f"the action space {space} has infinite bounds. Give it finite ones, in the "
            "environment or with a gymnasium.ActionWrapper in env.wrappers"
        )
    if not isinstance(space, wanted):
        kind, others = ("continuous", "ddpg or td3") if wanted is Discrete else ("discrete", "dqn")
        raise UsageError(f"agent={agent} cannot take {kind} actions ({space}). Use agent={others}")


def _check_device(name: str) -> None:
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(
            f"device={name} is not available here. Choose from: cpu, or cuda or mps where torch "
            "has them"
        ) from error
