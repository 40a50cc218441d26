"""Everything that a run consists of, built from its settings."""

import contextlib
from typing import Any

import torch
from gymnasium.spaces import Box
from threadpoolctl import threadpool_limits

from ..agents import Agent, build_agent
from ..agents.constraints import constrained
from ..agents.networks.encoder import has_image
from ..agents.networks.units import is_bounded
from ..common.errors import UsageError, blaming
from ..common.spaces import describe_space
from ..common.state import State, split_state
from ..memory import LAP
from .envs.action_format import ActionFormat
from .envs.failures import Failures
from .envs.setup import logged_formats, open_environments
from .logs.board import Board
from .logs.progress import Progress
from .replay.diagnostics import Diagnostics
from .replay.memories import Memories
from .settings.combinations import agent_settings
from .settings.imports import find_hook
from .settings.schema import Settings
from .settings.seeds import Use, derive
from .signals import interruptible


class Run:
    """The environments, agent, memories and logs. Building a run checks them and writes nothing."""

    @interruptible
    def __init__(self, settings: Settings, ram_share: float | None = None) -> None:
        """A run that has not begun gets `ram_share`, within which an automatic capacity stays."""
        self.settings, self.progress = settings, Progress()
        limit_threads(settings.threads)
        _check_device(settings.device)
        self.hook = find_hook(settings.log.hook)
        needs_data = {f"columns.{key}": x is not None for key, x in settings.columns}
        needs_data["constraint.reach"] = settings.constraint.reach is not None
        for key in ("load_buffer_share", "load_buffer_ordered"):
            needs_data[key] = bool(getattr(settings, key))
        if settings.load_buffer is None and (keys := [*filter(needs_data.get, needs_data)]):
            raise UsageError(f"{keys[0]} needs data: add load_buffer=")
        with contextlib.ExitStack() as stack:
            self.failures = Failures(settings.env.max_failures)
            self.episodes, self.eval_envs = open_environments(settings, self.failures, stack)
            env = logged_formats(settings) or next(iter(self.eval_envs.values()))
            self.form, self.actions, self.normalizers = env.form, env.actions, env.normalizers
            self.recipe = self.normalizers.trace()
            spaces: tuple[Any, Any] = env.form.space, env.actions.space
            cls, engine, options = agent_settings(settings)
            _check_actions(env.actions, cls.action_type, settings.choices["agent"])
            self.batch_size = _batch_size(settings, has_image(env.form.space, options))
            with blaming("agent"):
                if (reach := settings.constraint.reach) is not None:
                    cls = constrained(cls, reach, settings.constraint.fade_steps)
                seed = derive(settings.seed, Use.AGENT)
                self.agent, self.why_not_fused = build_agent(
                    cls, *spaces, options, seed, engine, settings.device, self.batch_size
                )
            _check_saveable(self.agent)
            self.board, self.diagnostics = Board(), Diagnostics()
            self.memories = Memories(
                settings,
                self.agent,
                self.episodes,
                self.eval_envs.like_training,
                self.board,
                self.batch_size,
                ram_share,
            )
            self.settings = settings.with_capacity(self.memories.capacity)
            self.memory = self.memories.replay
            samplers = (memory.sampler for memory in self.memories.named.values())
            self.agent.clips_priorities = not any(isinstance(x, LAP) for x in samplers)
            self.prioritizes_new_steps = self.memories.wants_own_errors()
            """Whether a transition is stored with its own TD error."""
            self._opened = stack.pop_all()

    @property
    def warmup(self) -> int:
        """The steps before learning starts. Transitions from `load_buffer` count towards them."""
        return max(0, self.settings.warmup - self.progress.preloaded)

    @property
    def n_step(self) -> int:
        """Long returns spread rewards quickly, but count exploration against the best actions.

        So they shorten as a run goes on, or with continuous actions, the more of those are noisy.
        Where one stray action can bring a heavy penalty, they would teach too wide a berth.
        """
        settings = self.settings
        if settings.n_step != "auto":
            return settings.n_step
        if self.agent.reward_statistics.has_rare_penalty:
            return 1
        if self.shortens_returns:
            return max(1, 3 - 3 * self.progress.step // settings.schedule_steps)
        most = 4 if settings.memory.hindsight is None else 3
        return min(most, max(1, round(10 / self.agent.policy.scale.size)))

    @property
    def shortens_returns(self) -> bool:
        return self.agent.policy.choices is not None or self.settings.offline

    def stateful(self) -> dict[str, Any]:
        """What a checkpoint holds besides the agent and the memories."""
        names = "progress", "episodes", "failures", "eval_envs", "board", "diagnostics"
        parts = {name: getattr(self, name) for name in names}
        return parts | ({"model": self.memories.dyna} if self.memories.dyna is not None else {})

    def policy_inputs(self) -> State:
        """What a policy file needs, to get from the environment's observations to the agent's."""
        statistics, recipe = self.episodes.statistics, self.recipe
        return {
            **self.form.state(),
            "raw_action_space": describe_space(self.actions.raw_space),
            "stack": self.settings.stack,
            "logged_spaces": self.settings.has_no_env,
            "wrapper_statistics": statistics,
            "wrapper_normalization": recipe.numbers(statistics) if recipe and statistics else None,
            "wrapper_raw_bounds": recipe and recipe.raw_bounds,
        }

    @interruptible
    def close(self) -> None:
        self._opened.close()


def limit_threads(count: int) -> None:
    """Small products are slower on many threads, and runs side by side would fight over cores."""
    torch.set_num_threads(count)
    threadpool_limits(count)


def _batch_size(settings: Settings, with_images: bool) -> int:
    """Convolutions cost so much that a large batch would make a run take hours."""
    return (32 if with_images else 128) if settings.batch_size == "auto" else settings.batch_size


def _check_actions(actions: ActionFormat, wanted: Any, agent: str) -> None:
    space, own = actions.space, actions.raw_space
    if isinstance(space, Box) and not is_bounded(space).all():
        raise UsageError(
            f"the action space {own} has infinite bounds. Give it finite ones, in the "
            "environment or with a gymnasium.ActionWrapper in env.wrappers"
        )
    if not isinstance(space, wanted):
        kind, others = "discrete", "dqn or rainbow"
        if isinstance(space, Box):
            kind, others = "partly " * actions.is_mixed + "continuous", "ddpg, td3 or sac"
        raise UsageError(f"agent={agent} cannot take {kind} actions ({own}). Use agent={others}")


def _check_saveable(agent: Agent[Any]) -> None:
    """Now, rather than at the first checkpoint, when the run's work would be lost."""
    try:
        state = agent.state()
    except AttributeError:  # A subclass may save something that it only has once it has trained.
        return
    try:
        split_state("agent", state)
    except TypeError as error:
        raise UsageError(
            f"agent: the state of {type(agent).__name__} cannot be saved ({error}). It must "
            "consist of numbers, text, NumPy arrays, lists and dicts"
        ) from error


def _check_device(name: str) -> None:
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(
            f"device={name} is not available here. Choose from: cpu, or cuda or mps where torch "
            "has them"
        ) from error
