"""The training environments, and the episodes in progress in them.

Simulators cannot be saved: pickling loses their state silently. But every episode has a seed, and
replaying its actions in a fresh environment leads back to the same state.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...common.checks import whole
from ...common.errors import UsageError
from ...common.nested import list_parts
from ...common.state import State
from ..settings.schema import Settings
from ..settings.seeds import Use, derive
from .adapter import Outcome
from .failures import Failures
from .generators import global_generators, set_global_generators
from .info import Info
from .normalizers import Statistics
from .observation_format import as_batch
from .workers import Begun, LocalWorkers, Start, Worker, Workers

MAX_REPLAY_STEPS = 100_000
_SPARE_ATTEMPTS = 10
"""Failures that a resumed run tolerates at its first step, besides one for each environment."""


class Step(NamedTuple):
    obs: Any
    action: Any
    reward: float
    next_obs: Any
    terminated: bool
    truncated: bool


@dataclass
class Episode:
    number: int
    domain: int
    first_statistics: Statistics | None
    statistics: Statistics | None
    """The statistics of the environment's normalizing wrappers: before the reset, and now."""
    env_states: list[Any] | None = None
    attributes: dict[str, str] = field(default_factory=dict)
    """The environment's attributes at the reset. See `Begun` for this field and the last."""
    obs: Any = None
    total: float = 0.0
    """The return so far, in the environment's own reward."""
    length: int = 0
    actions: list[Any] = field(default_factory=list)
    terminated: bool = False
    info: Info | None = None


class Episodes:
    """An episode for each of `num_envs` streams.

    Any domains take turns by episode, or else each has `domains.every` steps and the last the rest.
    """

    def __init__(
        self, settings: Settings, failures: Failures, kind: Callable[..., Workers]
    ) -> None:
        self.seed, self.failures = settings.seed, failures
        self.count = 0 if settings.offline else settings.num_envs
        self.domains, self._domain_steps = list(settings.domains.variants), settings.domains.every
        modes = ["human" if settings.render and i == 0 else None for i in range(self.count)]
        self.workers = kind(list(settings.environments().values()), modes)
        self.current: list[Episode] = []
        self.taken = 0
        """The steps so far, in all environments."""
        self.stepped: list[int] = []
        """The domain in which each environment took its last step."""
        self.kept = settings.memory.hindsight.info if settings.memory.hindsight else []
        self.extras: list[Info | None] = [None] * self.count
        """The numbers named in `kept`, from the info of each environment's last step."""
        self.unplayed: np.ndarray | None = None
        """Actions that were chosen, but whose step an environment did not complete."""
        self.masked = False
        self.first_statistics: Statistics | None = None
        """What the normalizing wrappers of a new run begin with."""
        self.warnings: list[str] = []
        """What the user has yet to be told."""
        self._generators: State | None = None
        # An agent that normalizes rewards gets them without the scale of `NormalizeReward`.
        self._undoes_reward_scale = bool(settings.agent.get("normalize_reward"))

    @property
    def obs(self) -> Any:
        return as_batch([episode.obs for episode in self.current])

    @property
    def statistics(self) -> Statistics | None:
        """Each environment has its own. Evaluations and policies take those of the first."""
        return self.current[0].statistics if self.current else self.first_statistics

    def start(self) -> None:
        first = self.first_statistics
        fresh = {i: Episode(0, self._domain(i, 0, 0), first, first) for i in range(self.count)}
        self.current = list(self._reset(fresh).values())

    def send(self, actions: np.ndarray) -> None:
        """Begin a step. Environments in other processes take it while the caller goes on."""
        self._sent = actions
        self.workers.send(Worker.step, {i: (actions[i], self.kept) for i in range(self.count)})

    def receive(self) -> tuple[list[Step | None], dict[int, Episode]]:
        """Each environment's step, and the episodes that ended. If this raises, nothing changes.

        A step is None if the environment failed, and then its episode is abandoned.
        """
        self.unplayed = actions = self._sent
        taken = self.taken + self.count
        time_is_up = self._domain_steps and self._domain(0, 0, taken) != self.current[0].domain
        outcomes, fresh = {}, {}
        for i, outcome in self.workers.receive().items():
            if isinstance(outcome, Exception):
                self.failures.tolerate(outcome)
                fresh[i] = self._next(i, self.current[i].statistics, taken)
                continue
            self.failures.in_a_row = 0
            outcomes[i] = outcome._replace(truncated=True) if time_is_up else outcome
            if outcome.terminated or outcome.truncated or time_is_up:
                fresh[i] = self._next(i, outcome.statistics, taken)
        if fresh:
            self._reset(fresh)

        self.unplayed, self.taken, self.failures.excused = None, taken, 0
        self.stepped = [episode.domain for episode in self.current]
        steps: list[Step | None] = [None] * self.count
        for i, outcome in outcomes.items():
            steps[i] = self._record(i, actions[i], outcome)
        ended = {i: self.current[i] for i in fresh}
        for i, episode in fresh.items():
            self.current[i] = episode
        return steps, ended

    def cut(self, streams: Iterable[int]) -> None:
        """Abandon these environments' episodes, and begin the next."""
        fresh = {i: self._next(i, self.current[i].statistics, self.taken) for i in streams}
        for i, episode in self._reset(fresh).items():
            self.current[i], self.unplayed = episode, None

    def describe(self, stream: int, episode: Episode) -> dict[str, Any]:
        """What is logged of an episode that has just ended."""
        if self._domain_steps and episode.domain != self._domain(0, 0, self.taken):
            return {}  # Its domain's time was up, and its return would mislead.
        return {
            **({"domain": self.domains[episode.domain]} if self.domains else {}),
            "env": stream,
            "episode": episode.number,
            "return": episode.total,
            "length": episode.length,
            "terminated": int(episode.terminated),
            **{f"info/{key}": value for key, value in (episode.info or {}).items()},
        }

    def state(self) -> State:
        episodes = [
            {**vars(e), "obs": _as_array(e.obs), "actions": np.array(e.actions)}
            for e in self.current
        ]
        # An unfinished step has drawn numbers that it must draw again.
        shared = isinstance(self.workers, LocalWorkers) and self.unplayed is None
        return {
            "episodes": episodes,
            "unplayed": self.unplayed,
            "taken": self.taken,
            "generators": global_generators() if shared else None,
        }

    def restore(self, state: State) -> None:
        """Take up the saved records. `replay` then brings the environments there."""
        self.unplayed, self._generators = state["unplayed"], state["generators"]
        self.taken = whole("taken", state["taken"], 0)
        self.current = [Episode(**{**e, "actions": list(e["actions"])}) for e in state["episodes"]]
        whole("the number of episodes", len(self.current), self.count, self.count)
        for episode in self.current:
            whole("domain", episode.domain, 0, max(0, len(self.domains) - 1))
            whole("number", episode.number, 0)
            whole("length", episode.length, 0)
            episode.total = float(episode.total)

    def replay(self) -> list[int]:
        """Bring the environments to the restored episodes, and warn of what is not exact.

        Returns the environments that could not be brought there, and begin new episodes.
        """
        # Replaying repeats a failure exactly, so the one that stopped the run must not again.
        self.failures.excused = self.count + _SPARE_ATTEMPTS
        calls = {
            i: (self._start(i, e), e.actions if e.length == len(e.actions) else [])
            for i, e in enumerate(self.current)
        }
        found = self.workers.call(Worker.replay, calls)
        lost = [i for i in calls if not self._take_up(self.current[i], found[i])]
        if self._generators is not None:
            set_global_generators(self._generators)
        if lost:
            self.warnings.append(
                "the episode in progress could not be restored by replaying it, so it is closed as "
                "truncated and a new one begins. The run will differ from one that never stopped."
            )
        self.cut(lost)
        return lost

    def close(self) -> None:
        self.workers.close()

    def _record(self, stream: int, action: Any, outcome: Outcome) -> Step:
        episode, obs = self.current[stream], self.current[stream].obs
        episode.obs, episode.statistics = outcome.next_obs, outcome.statistics
        episode.terminated, episode.info = outcome.terminated, outcome.info
        episode.total += outcome.own_reward
        episode.length += 1
        if episode.length <= MAX_REPLAY_STEPS:
            episode.actions.append(action)
        self.extras[stream] = outcome.kept
        self.warnings += outcome.warnings if stream == 0 else ()
        reward = outcome.reward * (outcome.reward_scale if self._undoes_reward_scale else 1.0)
        return Step(obs, action, reward, outcome.next_obs, outcome.terminated, outcome.truncated)

    def _take_up(
        self, episode: Episode, replayed: tuple[Begun, Any, float] | Exception | None
    ) -> bool:
        """Whether a replay has reached the saved observation and return."""
        if isinstance(replayed, UsageError):
            raise replayed
        if replayed is None or isinstance(replayed, Exception):
            return False
        begun, obs, total = replayed
        before, now = episode.attributes, begun.attributes
        if names := [name for name in before if now.get(name, before[name]) != before[name]]:
            changes = ", ".join(f"{x} was {before[x]} and is now {now[x]}" for x in names[:3])
            self.warnings.append(
                f"the environment has lost what it carried between episodes: {changes}. The run "
                "may differ from one that never stopped. To have such values saved, give the "
                "class the methods state() and restore(state)."
            )
        is_there = np.array_equal(_as_array(obs), _as_array(episode.obs))
        episode.obs = obs  # With its structure, which was not saved.
        is_whole = episode.length == len(episode.actions)
        return is_there and is_whole and math.isclose(total, episode.total)

    def _next(self, stream: int, statistics: Statistics | None, taken: int) -> Episode:
        """The episode after the current one. A worker that died gets the last known states."""
        last = self.current[stream]
        domain = self._domain(stream, last.number + 1, taken)
        return Episode(last.number + 1, domain, statistics, statistics, last.env_states)

    def _reset(self, fresh: dict[int, Episode]) -> dict[int, Episode]:
        """Give new episodes their first observations. A reset that fails gets another seed."""
        waiting = dict(fresh)
        while waiting:
            calls = {i: (self._start(i, episode),) for i, episode in waiting.items()}
            for i, begun in self.workers.call(Worker.reset, calls).items():
                if isinstance(begun, Exception):
                    self.failures.tolerate(begun)
                    waiting[i].number += 1
                else:
                    episode = waiting.pop(i)
                    episode.obs, episode.env_states, episode.attributes = begun
        return fresh

    def _start(self, stream: int, episode: Episode) -> Start:
        seed = derive(self.seed, Use.TRAINING_EPISODE, stream, episode.number)
        return Start(
            episode.domain, seed, self.masked, episode.first_statistics, episode.env_states
        )

    def _domain(self, stream: int, number: int, taken: int) -> int:
        if self._domain_steps:
            return min(taken // self._domain_steps, len(self.domains) - 1)
        return (stream + number) % max(1, len(self.domains))


def _as_array(obs: Any) -> np.ndarray:
    """Enough of an observation to tell whether a replay has reached it."""
    if type(obs) not in (dict, tuple):
        return np.asarray(obs)
    return np.frombuffer(b"".join(np.asarray(x).tobytes() for _, x in list_parts(obs)), np.uint8)
