"""The training environments, and the episodes in progress in them.

Simulators cannot be saved: pickling loses their state silently. But every episode has a seed, and
replaying its actions in a fresh environment leads back to the same state.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...common.checks import whole
from ...common.nested import list_parts
from ...common.state import State
from ..settings.schema import Settings
from ..settings.seeds import Use, derive
from .adapter import Outcome
from .info import Info
from .normalizers import Statistics, reward_unit
from .observation_format import as_batch
from .workers import LocalWorkers, ProcessWorkers

MAX_REPLAY_STEPS = 100_000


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
    obs: Any
    first_statistics: Statistics | None
    statistics: Statistics | None
    """Of the environment's normalizing wrappers: before the reset, and now."""
    total: float = 0.0
    """In the environment's own reward."""
    length: int = 0
    actions: list[Any] = field(default_factory=list)
    terminated: bool = False
    info: Info | None = None


class Episodes:
    def __init__(self, settings: Settings) -> None:
        self.seed, self.count = settings.seed, settings.num_envs
        self.variants = list(settings.environments().values())
        modes = ["human" if settings.render and i == 0 else None for i in range(self.count)]
        kind = ProcessWorkers if settings.subprocesses else LocalWorkers
        self.workers = kind(self.variants, modes)
        self.current: list[Episode] = []
        self._undoes_reward_scale = bool(settings.agent.get("normalize_reward"))
        self.kept = settings.memory.hindsight.info if settings.memory.hindsight else []
        self.extras: list[Info | None] = [None] * self.count
        """The numbers named in `kept`, from the info of each environment's last step."""
        self.unplayed: np.ndarray | None = None
        """Actions that were chosen, but whose step an environment did not complete."""
        self.first_statistics: Statistics | None = None
        """What the normalizing wrappers of a new run begin with."""
        self.notes: list[str] = []
        """What the user should be told, until it has been said."""

    @property
    def obs(self) -> Any:
        return as_batch([episode.obs for episode in self.current])

    @property
    def statistics(self) -> Statistics | None:
        """Each environment has its own. Evaluations and policies take those of the first."""
        return self.current[0].statistics if self.current else self.first_statistics

    def reward_unit(self, statistics: Statistics | None) -> float:
        """An agent that normalizes rewards itself gets them without `NormalizeReward`'s scale."""
        return reward_unit(statistics) if self._undoes_reward_scale else 1.0

    def start(self) -> None:
        self.current = self._begin(dict.fromkeys(range(self.count), (0, self.first_statistics)))

    def step(self, actions: np.ndarray) -> tuple[list[Step], dict[int, Episode]]:
        """Each environment's step, and the episodes that ended. If one raises, nothing changes."""
        self.unplayed = actions
        outcomes = self._play(actions)
        ended = {i: self.current[i] for i, x in enumerate(outcomes) if x.terminated or x.truncated}
        fresh = self._begin_next(ended, outcomes) if ended else []
        self.unplayed = None

        steps = []
        for i, (next_obs, reward, terminated, truncated, extra) in enumerate(outcomes):
            episode, action = self.current[i], actions[i]
            if extra is not None and extra.statistics:
                reward *= self.reward_unit(extra.statistics)
            steps.append(Step(episode.obs, action, reward, next_obs, terminated, truncated))
            episode.obs = next_obs
            if extra is None:
                episode.total += reward
            else:
                episode.total += extra.own_reward
                episode.terminated, episode.info = terminated, extra.info
                episode.statistics, self.extras[i] = extra.statistics, extra.kept or None
                self.notes += extra.notes if i == 0 else ()
            episode.length += 1
            if episode.length <= MAX_REPLAY_STEPS:
                episode.actions.append(action)
        for i in ended:
            self.current[i] = fresh.pop(0)
        return steps, ended

    def cut(self) -> None:
        """Leave the episodes in progress, whose environments were used for something else."""
        self.current = self._begin_next(dict(enumerate(self.current)))
        self.unplayed = None

    def describe(self, stream: int, episode: Episode) -> dict[str, Any]:
        """What is logged of one that has ended."""
        return {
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
        return {"episodes": episodes, "unplayed": self.unplayed}

    def restore(self, state: State) -> None:
        """Take up the saved records. `replay` then brings the environments there."""
        self.unplayed = state["unplayed"]
        self.current = [
            Episode(
                whole("number", e["number"], 0),
                whole("domain", e["domain"], 0, len(self.variants) - 1),
                e["obs"],
                e.get("first_statistics"),
                e.get("statistics"),
                float(e["total"]),
                whole("length", e["length"], 0),
                list(e["actions"]),
            )
            for e in state["episodes"]
        ]
        whole("the number of episodes", len(self.current), self.count, self.count)

    def replay(self) -> list[int]:
        """Returns the environments that could not be brought back, and now start new episodes."""
        short = {i: e for i, e in enumerate(self.current) if e.length == len(e.actions)}
        calls = [
            (i, (e.domain, self._seed(i, e.number), e.first_statistics, e.actions))
            for i, e in short.items()
        ]
        reached = dict(zip(short, self.workers.call("replay", calls), strict=True))
        lost = {
            i: episode
            for i, episode in enumerate(self.current)
            if not (found := reached.get(i))
            or not np.array_equal(_as_array(found[0]), _as_array(episode.obs))
            or not math.isclose(found[1], episode.total)
        }
        for i in reached.keys() - lost.keys():
            self.current[i].obs = reached[i][0]  # With its structure, which was not saved.
        for i, episode in zip(lost, self._begin_next(lost), strict=True):
            self.current[i], self.unplayed = episode, None
        return list(lost)

    def close(self) -> None:
        self.workers.close()

    def _begin_next(self, old: dict[int, Episode], last: Sequence[Outcome] = ()) -> list[Episode]:
        """Begin the episodes after these, whose `last` steps have not been counted yet."""
        latest = {i: last[i].extra if last else None for i in old}
        return self._begin({i: (e.number + 1, (latest[i] or e).statistics) for i, e in old.items()})

    def _begin(self, starts: dict[int, tuple[int, Statistics | None]]) -> list[Episode]:
        """`starts` has, for some environments, the episode's number and its first statistics."""
        fresh = {i: Episode(n, self._domain(i, n), None, x, x) for i, (n, x) in starts.items()}
        calls = [(i, (e.domain, self._seed(i, e.number), e.statistics)) for i, e in fresh.items()]
        for episode, obs in zip(fresh.values(), self.workers.call("reset", calls), strict=True):
            episode.obs = obs
        return list(fresh.values())

    def _play(self, actions: np.ndarray) -> list[Outcome]:
        return self.workers.call("step", [(i, (actions[i], self.kept)) for i in range(self.count)])

    def _domain(self, stream: int, number: int) -> int:
        return 0

    def _seed(self, stream: int, number: int) -> int:
        return derive(self.seed, Use.TRAINING_EPISODE, stream, number)


def _as_array(obs: Any) -> np.ndarray:
    """Enough of an observation to tell whether a replay has reached it."""
    if type(obs) not in (dict, tuple):
        return np.asarray(obs)
    return np.frombuffer(b"".join(np.asarray(x).tobytes() for _, x in list_parts(obs)), np.uint8)
