"""A run's memories, and the one object through which the loop uses them all."""

from typing import Any

from ...agents import Agent
from ...common.errors import UsageError, blaming
from ...common.state import check_leaf, map_leaves
from ...memory import Memory
from ...memory.toolkit import MAIN
from ..config.imports import instantiate
from ..config.seeds import Use, derive
from ..config.settings import LOADED, MODEL, PART_BASES, Settings
from ..envs.domains import DomainEpisodes
from ..envs.episodes import Episodes
from ..monitor.board import Board
from .beside import Beside
from .by_domain import ByDomain
from .dyna import Dyna, check_vectors
from .protocol import Replay


class Memories:
    """`replay` is a plain `Memory`, wrapped once for each of domains, a model and fixed data."""

    def __init__(
        self, settings: Settings, agent: Agent[Any], episodes: Episodes, board: Board
    ) -> None:
        self._settings = settings
        self._spaces = agent.policy.observation_space, agent.policy.action_space
        self.named: dict[str, Memory] = {}
        self.replay: Replay
        if isinstance(episodes, DomainEpisodes) and settings.domains.memory == "separate":
            if not (each := settings.memory.capacity // len(episodes.names)):
                raise UsageError("memory.capacity is divided among the domains, and is too small")
            self.replay = ByDomain(
                {name: self._make(name, each) for name in episodes.names}, episodes
            )
        else:
            self.replay = self._make(MAIN, settings.memory.capacity)
        self.own = dict(self.named)
        """Those that hold what this run's environments did."""

        self.dyna = None
        if (model := settings.model) is not None:
            check_vectors(self._spaces[0])
            imagined, seed = self._make(MODEL, model.capacity), derive(settings.seed, Use.MODEL)
            with blaming("model"):
                self.dyna = Dyna(self.replay, imagined, model, agent, board, seed)
            self.replay = self.dyna
        if share := settings.load_buffer_share:
            self.replay = Beside(self.replay, LOADED, self._make(LOADED, 1), share)

    def reserve_loaded(self, size: int) -> Memory:
        """Give the fixed memory room for its data, whose size only the file knows."""
        assert isinstance(self.replay, Beside)
        self.replay.members[LOADED] = memory = self._make(LOADED, max(1, size))
        if self.dyna is not None:
            self.dyna.real = Beside(self.dyna.own, LOADED, memory, self._settings.load_buffer_share)
        return memory

    def _make(self, name: str, capacity: int) -> Memory:
        settings = self._settings
        parts = {
            part: instantiate(f"memory.{part}", getattr(settings.memory, part), base)
            for part, base in PART_BASES.items()
            if part != "retention" or name != MODEL  # An old model's mistakes must not linger.
        }
        seed = derive(settings.seed, Use.MEMORY, *([] if name == MAIN else name.encode()))
        with blaming("memory"):
            memory = self.named[name] = Memory(capacity, *self._spaces, seed, **parts)
            map_leaves(memory.state(), check_leaf)  # Now, rather than at the first checkpoint.
        return memory
