"""A saved policy or the user's controller, playing episodes here or in several processes."""

import contextlib
import copy
import functools
import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import NormalizeObservation

from ...common.errors import UsageError
from ..checkpoints.trained_policy import TrainedPolicy
from ..envs.adapter import Adapter, Outcome
from ..envs.observation_format import as_batch
from ..envs.old_gym import check_reset, check_step
from ..envs.python_envs import FROM_PYTHON
from ..envs.workers import ProcessWorkers, Worker
from ..envs.wrappers import Labelled, Stacked, layers
from ..optional_packages import naming_extras
from ..run import limit_threads
from ..settings.schema import EnvSettings
from .controller import Controller
from .rollouts import Limits, Played, lost_episode, play_episode, sendable
from .trace import Trace

Play = Callable[[int], Played | Exception]
"""From a seed to its episode, or to the exception of its reset."""


@dataclass
class Player:
    """The policy, or else the `controller` in the environment as the policy would have it."""

    trained: TrainedPolicy
    limits: Limits
    controller: Controller | None = None
    tracing: bool = False
    traces: dict[int, Trace] = field(default_factory=dict)
    """While `tracing`, the first episode, by its seed."""

    def play(self, env: Adapter, watch: Callable[[], object], seed: int) -> Played | Exception:
        """`watch` is called before each step."""
        trace = Trace() if self.tracing and not self.traces else None

        def act(obs: Any) -> Any:
            watch()
            if trace is not None:
                trace.add(obs=tap.obs)
            if self.controller is not None:
                return self.controller.act(copy.deepcopy(tap.obs), env.env.action_space)
            return self.trained.choose(as_batch([obs]), None if env.mask is None else [env.mask])[0]

        def record(action: Any, outcome: Outcome) -> None:
            if trace is not None:
                trace.add(action=env.actions.one(action), reward=outcome.own_reward, info=env.info)
                trace.steps += 1

        (self.controller or self.trained).reset()
        with contextlib.closing(_Tap(env)) as tap:
            played = play_episode(act, env, self.trained.statistics, self.limits, seed, record)
        if trace is not None and not isinstance(played, Exception):
            trace.steps += played.failure is not None  # Its last row has only the observation.
            self.traces[seed] = trace
        return played


class _Tap(gym.Wrapper[Any, Any, Any, Any]):
    """Keeps the latest observation as it is before being normalized, labelled or stacked."""

    def __init__(self, env: Adapter) -> None:
        for_policy = NormalizeObservation | Labelled | Stacked
        self._above: Any = [env, *(x for x in layers(env.env) if isinstance(x, for_policy))][-1]
        super().__init__(self._above.env)
        self._above.env = self

    def reset(self, **kwargs: Any) -> Any:
        self.obs, _ = result = check_reset(self.env.reset(**kwargs))
        return result

    def step(self, action: Any) -> Any:
        self.obs, *_ = result = check_step(self.env.step(action))
        return result

    def close(self) -> None:
        """Only leaves the chain, since the environment may be a caller's."""
        self._above.env = self.env


@contextlib.contextmanager
def opened(player: Player, settings: EnvSettings, mode: str | None = None) -> Iterator[Adapter]:
    with contextlib.closing(Adapter(settings, mode)) as env, naming_extras():
        player.trained.take_over(env)
        yield env


class Processes:
    """Plays `seeds` in `count` processes, up to a round of episodes ahead of the caller."""

    def __init__(self, player: Player, env: EnvSettings, seeds: Iterable[int], count: int) -> None:
        if env.id.endswith(FROM_PYTHON):
            raise UsageError("num_envs above 1 needs an environment that can be imported by name")
        try:
            self._pickled = pickle.dumps(player)
        except Exception as error:
            raise UsageError(
                f"num_envs above 1 needs a policy and a controller that can be pickled: {error}"
            ) from error
        self._player, self._seeds, self._count = player, iter(seeds), count
        self._workers = ProcessWorkers([env], [None] * count)
        self._results: dict[int, Any] = {}
        self._first: tuple[int, Any] | None = None

    def play(self, seed: int) -> Played | Exception:
        while seed not in self._results:
            seeds = [*islice(self._seeds, self._count)]
            self._results = dict(zip(seeds, self._call(seeds), strict=True))
        if isinstance(result := self._results[seed], Exception):  # The process has died.
            return lost_episode(seed, None, result)
        played, attributes, traces = result
        if isinstance(played, Exception):
            return played
        if self._first is None:
            self._first, self._player.traces = (seed, (played.digest, attributes)), traces
        return played  # type: ignore[no-any-return]

    def repeats_its_episodes(self) -> bool:
        """Whether the first episode, played again now, is the same and leaves the same values."""
        assert self._first is not None
        (again,) = self._call([self._first[0]])
        is_whole = not isinstance(again, Exception) and not isinstance(again[0], Exception)
        return is_whole and (again[0].digest, again[1]) == self._first[1]

    def close(self) -> None:
        self._workers.close()

    def _call(self, seeds: list[int]) -> list[Any]:
        tracing = self._player.tracing and self._first is None
        calls = {i: (self._pickled, seed, tracing) for i, seed in enumerate(seeds)}
        results = [*self._workers.call(_play_there, calls).values()]
        for error in (x for x in results if isinstance(x, UsageError)):
            raise error
        return results


def _play_there(worker: Worker, pickled: bytes, seed: int, tracing: bool) -> Any:
    (env,) = worker.adapters
    player = _unpickled(pickled, env)
    player.tracing, player.traces = tracing, {}
    played = sendable(player.play(env, lambda: None, seed))
    return played, env.carryover.attributes(), player.traces


@functools.cache
def _unpickled(pickled: bytes, env: Adapter) -> Player:
    limit_threads(1)
    try:
        player: Player = pickle.loads(pickled)
    except (AttributeError, ImportError) as error:
        raise UsageError(f"num_envs above 1 needs classes that can be imported: {error}") from error
    player.trained.take_over(env)
    return player
