"""Everything that a run consists of, built from its settings."""

from typing import Any

import scipy.linalg  # noqa: F401  # Loads the kernels' BLAS, so that its threads can be limited.
import torch
from gymnasium.spaces import Box, Discrete
from threadpoolctl import threadpool_limits

from ..agents import build_agent
from ..agents.encoding import is_bounded
from ..common.errors import UsageError, blaming
from .config.seeds import Use, derive
from .config.settings import Settings, agent_settings
from .envs.adapter import Adapter
from .envs.domains import DomainEpisodes
from .envs.episodes import Episodes
from .envs.making import make_env
from .monitor.board import Board
from .monitor.progress import Progress
from .replay.diagnostics import Diagnostics
from .replay.memories import Memories


class Run:
    """Building one checks every setting and touches no file."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        limit_threads(settings.threads)
        _check_device(settings.device)
        if settings.load_buffer_share and settings.load_buffer is None:
            raise UsageError("load_buffer_share needs data: add load_buffer=")
        environments = settings.environments()
        self.eval_envs = {name: Adapter(make_env(env)) for name, env in environments.items()}
        self.raw_space = next(iter(self.eval_envs.values())).observe.raw_space
        spaces = _same_spaces(self.eval_envs)
        cls, engine, options = agent_settings(settings)
        _check_actions(spaces[1], cls.action_type, settings.choices["agent"])
        with blaming("agent"):
            self.agent, self.why_not_fused = build_agent(
                cls, *spaces, options, derive(settings.seed, Use.AGENT), engine, settings.device
            )
        self.board, self.diagnostics, self.progress = Board(), Diagnostics(), Progress()
        self.episodes = (DomainEpisodes if settings.domains.variants else Episodes)(settings)
        try:
            self.memories = Memories(settings, self.agent, self.episodes, self.board)
        except BaseException:
            self.close()
            raise
        self.memory = self.memories.replay

    def stateful(self) -> dict[str, Any]:
        """What a checkpoint holds besides the agent and the memories."""
        parts = {
            name: getattr(self, name) for name in ("progress", "episodes", "board", "diagnostics")
        }
        return parts | ({"model": self.memories.dyna} if self.memories.dyna is not None else {})

    def close(self) -> None:
        self.episodes.close()
        for env in self.eval_envs.values():
            env.close()


def limit_threads(count: int) -> None:
    """Small products are slower on many threads, and runs side by side would fight over cores."""
    torch.set_num_threads(count)
    threadpool_limits(count)


def _same_spaces(envs: dict[str, Adapter]) -> tuple[Any, Any]:
    """The spaces of the observations as they are stored, and of the actions."""
    (first_name, first), *others = envs.items()
    for name, env in others:
        for kind in ("observation_space", "action_space"):
            ours, theirs = (getattr(adapter.env, kind, None) for adapter in (first, env))
            if ours != theirs:
                raise UsageError(
                    f"domains need equal spaces, but the {kind.replace('_', ' ')} of {first_name} "
                    f"is {ours}, and that of {name} is {theirs}"
                )
    return first.observe.space, getattr(first.env, "action_space", None)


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
