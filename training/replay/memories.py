"""A run's memories, and the one object through which the loop uses them all."""

from typing import Any, cast

import numpy as np
from gymnasium.spaces import Box

from ...agents import Agent
from ...common.checkpoints import MAIN
from ...common.checks import check_fits
from ...common.errors import UsageError, blaming
from ...common.ram import ram_limit
from ...common.state import check_state
from ...memory import CompressedStorage, Memory, Proportional
from ..envs.adapter import Adapter
from ..envs.episodes import Episodes
from ..logs.board import Board
from ..settings.imports import instantiate
from ..settings.schema import LEAST_CAPACITY, LOADED, MODEL, PART_BASES, Settings
from ..settings.seeds import Use, derive
from .banks import ByDomain, MixedReplay, Replay
from .dyna import Dyna, check_vectors
from .held_out import HeldOut
from .hindsight import in_hindsight

RAM_SHARE = 0.25
"""How much of the RAM a buffer may take under `memory.capacity=auto`."""
_AMPLE = 4
"""The replay ratio above which new transitions can all be given the largest priority."""


class Memories:
    """`replay` is a plain `Memory`, wrapped once for each of domains, a model and fixed data."""

    def __init__(
        self,
        settings: Settings,
        agent: Agent[Any],
        episodes: Episodes,
        envs: dict[str, Adapter],
        board: Board,
        batch_size: int,
        ram_share: float | None,
    ) -> None:
        """`envs` has an instance of each domain, from which hindsight takes its rewards."""
        self._settings, self._envs, self._batch_size = settings, envs, batch_size
        if agent.options.recurrent:
            _check_sequences(settings, batch_size, agent.options.sequence_length)
        self._spaces = agent.policy.observation_space, agent.policy.action_space
        self._extras = dict.fromkeys(episodes.kept, Box(-np.inf, np.inf, ()))
        self.named: dict[str, Memory] = {}
        self.replay: Replay
        self.capacity = capacity = self._capacity_within(ram_share)
        if episodes.domains and settings.domains.memory == "separate":
            if not (each := capacity // len(episodes.domains)):
                raise UsageError("memory.capacity is divided among the domains, and is too small")
            self.replay = ByDomain(
                {name: self._real(name, each) for name in episodes.domains}, episodes
            )
            with blaming("memory"):
                check_fits("the domains' memories together", self.replay.nbytes)
        else:
            self.replay = self._real(MAIN, capacity)
        self.own = dict(self.named)
        """The memories that hold this run's own experience."""

        self.dyna = None
        if (model := settings.model) is not None:
            if self._extras:
                raise UsageError("model=dyna cannot imagine the numbers in memory.hindsight.info")
            check_vectors(self._spaces[0])
            imagined, seed = self._make(MODEL, model.capacity), derive(settings.seed, Use.MODEL)
            with blaming("model"):
                self.dyna = Dyna(self.replay, imagined, model, agent, board, seed)
            self.replay = self.dyna
        if share := settings.load_buffer_share:
            self.replay = MixedReplay(self.replay, LOADED, self._real(LOADED, 1), share)
        if settings.offline:
            self.replay = cast(Replay, HeldOut(self.replay))

    def wants_own_errors(self) -> bool:
        """Whether a new transition gets its own TD error, rather than the largest one held."""
        settings = self._settings
        if settings.priorities.newcomer != "auto" or settings.agent["recurrent"]:
            return settings.priorities.newcomer == "error"
        samples = self._batch_size * settings.updates_per_train / settings.train_every
        return samples < _AMPLE and any(
            isinstance(memory.sampler, Proportional) for memory in self.own.values()
        )

    def reserve_loaded(self, size: int) -> Memory:
        """Give the fixed memory room for its data, whose size only the file knows."""
        assert isinstance(self.replay, MixedReplay)
        self.replay.members[LOADED] = memory = self._real(LOADED, max(1, size))
        if self.dyna is not None:
            self.dyna.real = MixedReplay(
                self.dyna.own, LOADED, memory, self._settings.load_buffer_share
            )
        return self.named[LOADED]

    def _capacity_within(self, ram_share: float | None) -> int:
        """The settings' capacity. An automatic one is lowered to fit in this share of the RAM."""
        capacity = self._settings.memory.capacity
        ram_share = None if self._settings.offline else ram_share  # It has only these steps.
        if not (ram_share and self._settings.wanted_capacity and capacity > LEAST_CAPACITY):
            return capacity
        self._make(MAIN, LEAST_CAPACITY)  # Its RAM is only reserved, and never touched.
        least = self.named.pop(MAIN)
        each = least.nbytes / LEAST_CAPACITY
        if isinstance(least.storage, CompressedStorage):  # The frames may not compress at all.
            each += least.fields.obs.nbytes / least.storage.frames
        fitting = int(ram_share * ram_limit()[0] / each) // 1000 * 1000
        return max(LEAST_CAPACITY, min(capacity, fitting))

    def _real(self, name: str, capacity: int) -> Any:
        """A new memory for real experience, as it is to be replayed."""
        memory, options = self._make(name, capacity), self._settings.memory.hindsight
        if options is None:
            return memory
        adapter = self._envs.get(name) or next(iter(self._envs.values()))
        return in_hindsight(memory, adapter.env, options)

    def _make(self, name: str, capacity: int) -> Memory:
        settings = self._settings
        parts = {
            part: instantiate(f"memory.{part}", getattr(settings.memory, part), base)
            for part, base in PART_BASES.items()
            if part != "retention" or name != MODEL  # An old model's mistakes must not linger.
        }
        seed = derive(settings.seed, Use.MEMORY, *([] if name == MAIN else name.encode()))
        with blaming("memory"):
            memory = self.named[name] = Memory(
                capacity,
                *self._spaces,
                seed,
                extras=self._extras,
                float64=settings.env.float64,
                **parts,
            )
            check_state(memory.state())  # Now, rather than at the first checkpoint.
        return memory


def _check_sequences(settings: Settings, batch_size: int, length: int) -> None:
    for is_set, key, reason in (
        (settings.model, "model=dyna", "imagined steps have no history"),
        (settings.memory.hindsight, "memory=her", "it gives single steps new goals"),
        (settings.priorities.newcomer == "error", "priorities.newcomer=error", "it has no history"),
    ):
        if is_set:
            raise UsageError(f"agent.recurrent=true cannot go with {key}, because {reason}")
    if batch_size % length:
        raise UsageError(
            f"batch_size={batch_size} counts the steps of all sequences together, so it "
            f"must be a multiple of agent.sequence_length={length}"
        )
