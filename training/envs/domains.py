"""Several variants of an environment in one run, met together or one after another."""

from typing import Any

import numpy as np

from ...common.checks import whole
from ...common.state import State
from ..settings.schema import Settings
from .adapter import Outcome
from .episodes import Episode, Episodes, Step


class DomainEpisodes(Episodes):
    """Domains take turns by episode, or else each has `every` steps and the last the rest."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.names, self.every = list(settings.domains.variants), settings.domains.every
        self.taken = 0
        """Steps in all environments, the one under way included."""
        self.stepped: list[int] = []
        """The domain in which each environment took its last step."""

    def step(self, actions: np.ndarray) -> tuple[list[Step], dict[int, Episode]]:
        self.stepped = [episode.domain for episode in self.current]
        self.taken += self.count
        try:
            return super().step(actions)
        except BaseException:
            self.taken -= self.count
            raise

    def describe(self, stream: int, episode: Episode) -> dict[str, Any]:
        if self.every and episode.domain != self._domain(0, 0):
            return {}  # It was cut short, and its return would mislead.
        return {"domain": self.names[episode.domain], **super().describe(stream, episode)}

    def state(self) -> State:
        return {**super().state(), "taken": self.taken}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.taken = whole("taken", state["taken"], 0)

    def _domain(self, stream: int, number: int) -> int:
        if self.every:
            return min(self.taken // self.every, len(self.names) - 1)
        return (stream + number) % len(self.names)

    def _play(self, actions: np.ndarray) -> list[Outcome]:
        outcomes: list[Any] = super()._play(actions)
        if self.every and self._domain(0, 0) != self.current[0].domain:  # Its time is up.
            return [outcome._replace(truncated=True) for outcome in outcomes]
        return outcomes
