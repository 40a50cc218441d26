"""Everything that a run consists of, built from its settings."""

import contextlib
from typing import Any

import torch
from gymnasium import Env
from gymnasium.spaces import Box, Discrete
from threadpoolctl import threadpool_limits

from ..agents import build_agent
from ..agents.units import is_bounded
from ..common.errors import UsageError, blaming
from .config.seeds import Use, derive
from .config.settings import Settings, agent_settings
from .envs.adapter import Adapter
from .envs.domains import DomainEpisodes
from .envs.episodes import Episodes
from .envs.making import make_env
from .envs.supplied import FROM_PYTHON, SUPPLY
from .envs.workers import LocalWorkers
from .monitor.board import Board
from .monitor.progress import Progress
from .monitor.signals import interruptible
from .replay.diagnostics import Diagnostics
from .replay.memories import Memories


class Run:
    """Building one checks every setting and touches no file."""

    @interruptible
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        limit_threads(settings.threads)
        _check_device(settings.device)
        if settings.load_buffer_share and settings.load_buffer is None:
            raise UsageError("load_buffer_share needs data: add load_buffer=")
        with contextlib.ExitStack() as stack:
            self.episodes, self.eval_envs = _open_environments(settings, stack)
            self.raw_space = next(iter(self.eval_envs.values())).observe.raw_space
            spaces = _same_spaces(self.eval_envs)
            cls, engine, options = agent_settings(settings)
            _check_actions(spaces[1], cls.action_type, settings.choices["agent"])
            with blaming("agent"):
                seed = derive(settings.seed, Use.AGENT)
                self.agent, self.why_not_fused = build_agent(
                    cls, *spaces, options, seed, engine, settings.device
                )
            self.board, self.diagnostics, self.progress = Board(), Diagnostics(), Progress()
            self.memories = Memories(
                settings, self.agent, self.episodes, self.eval_envs, self.board
            )
            self.memory = self.memories.replay
            self._opened = stack.pop_all()

    def stateful(self) -> dict[str, Any]:
        """What a checkpoint holds besides the agent and the memories."""
        parts = {
            name: getattr(self, name) for name in ("progress", "episodes", "board", "diagnostics")
        }
        return parts | ({"model": self.memories.dyna} if self.memories.dyna is not None else {})

    @interruptible
    def close(self) -> None:
        self._opened.close()


def limit_threads(count: int) -> None:
    """Small products are slower on many threads, and runs side by side would fight over cores."""
    torch.set_num_threads(count)
    threadpool_limits(count)


def _open_environments(
    settings: Settings, stack: contextlib.ExitStack
) -> tuple[Episodes, dict[str, Adapter]]:
    """Those that train, and one of each domain to evaluate in and to read the spaces from."""
    _check_supply(settings)
    kind = DomainEpisodes if settings.domains.variants else Episodes
    variants, options = settings.environments(), settings.eval
    if options.share_env or not (options.episodes or settings.subprocesses):
        episodes = stack.enter_context(contextlib.closing(kind(settings)))
        assert isinstance(episodes.workers, LocalWorkers)
        return episodes, dict(zip(variants, episodes.workers.switches[0].adapters, strict=True))

    with contextlib.ExitStack() as briefly:
        keeper = stack if options.episodes else briefly
        opened = (keeper.enter_context(contextlib.closing(make_env(x))) for x in variants.values())
        own = {name: Adapter(env) for name, env in zip(variants, opened, strict=True)}
    advice = "If there can be only one, add eval.share_env=true"
    try:
        episodes = stack.enter_context(contextlib.closing(kind(settings)))
    except Exception as error:
        if isinstance(error, UsageError) or settings.render:
            raise
        problem = f"a second instance of {settings.env.id} could not be opened: {error!r}"
        raise UsageError(f"{problem}. {advice}") from error
    if isinstance(episodes.workers, LocalWorkers):
        training = {id(x.env.unwrapped) for x in episodes.workers.switches[0].adapters}
        if any(id(adapter.env.unwrapped) in training for adapter in own.values()):
            raise UsageError(f"evaluation would move the instance that is training. {advice}")
    return episodes, own


def _check_supply(settings: Settings) -> None:
    if not settings.env.id.endswith(FROM_PYTHON):
        return
    if settings.subprocesses:
        raise UsageError("subprocesses=true needs an environment that can be imported by name")
    supply = SUPPLY.get()
    if supply and isinstance(supply.source, Env) and settings.domains.variants:
        raise UsageError("one instance cannot be several domains. Pass its class, or a function")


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


def _check_actions(space: object, wanted: Any, agent: str) -> None:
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
        kind, others = ("discrete", "dqn or rainbow")
        if isinstance(space, Box):
            kind, others = "continuous", "ddpg, td3 or sac"
        raise UsageError(f"agent={agent} cannot take {kind} actions ({space}). Use agent={others}")


def _check_device(name: str) -> None:
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(
            f"device={name} is not available here. Choose from: cpu, or cuda or mps where torch "
            "has them"
        ) from error
