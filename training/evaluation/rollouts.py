"""Playing whole episodes with a policy and no exploration."""

import contextlib
import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xxhash

from ...common.errors import RunError
from ...common.nested import list_parts
from ..envs.adapter import Adapter, Outcome
from ..envs.factory import time_limit
from ..envs.failures import Failures, attempt
from ..envs.generators import own_global_generators
from ..envs.info import SUCCESS, read_info
from ..envs.normalizers import Statistics
from ..envs.observation_format import as_batch
from ..envs.workers import portable

if TYPE_CHECKING:  # The environments' processes import this file, and do without torch.
    from ...agents import Agent

PAUSE_SECONDS = 1.0
"""Training and evaluation show where they are at least this often, if their steps allow."""


class Played(NamedTuple):
    seed: int
    first_obs: Any
    rewards: list[float]
    reward_scale: float
    """What `NormalizeReward` has divided `rewards` by."""
    total: float
    """The return, in the environment's own reward."""
    last_obs: Any
    terminated: bool
    cut: bool
    """Whether the episode was stopped by `Limits`."""
    success: float | str | None
    """The `is_success` of its last info."""
    digest: int
    """Of all its observations and rewards."""
    failure: Exception | None = None
    """What the environment raised in a step, which the policy may have caused."""


class Limits(NamedTuple):
    """The settings that cut an episode: the first only if the environment has no time limit."""

    max_steps: int
    time_limit: int | None

    def steps_in(self, env: Adapter) -> float:
        return min(math.inf if time_limit(env.env) else self.max_steps, self.time_limit or math.inf)

    def describe_cuts(self, played: Sequence[Played], prefix: str = "") -> str | None:
        lengths = [len(episode.rewards) for episode in played if episode.cut]
        if not lengths:
            return None
        key = "time_limit" if lengths[0] == self.time_limit else "max_steps"
        return (
            f"{len(lengths)} evaluation episode{'s were' if lengths[1:] else ' was'} cut at "
            f"{lengths[0]:,} steps. Set {prefix}{key} for another limit."
        )


class EvaluationProgress:
    """Counts an evaluation's episodes and steps, and shows them once it has taken a while."""

    def __init__(self, total: int, show: Callable[[str], object]) -> None:
        self.total, self.episode, self.steps = total, 0, 0
        self._show, self._next = show, time.monotonic() + PAUSE_SECONDS

    def episodes(self, played: Iterator[Played], count: int) -> list[Played]:
        """The first `count` of `played`."""
        found = []
        for _ in range(count):
            self.begin()
            found.append(next(played))
        return _charge_failures(found)

    def begin(self) -> None:
        self.episode, self.steps = min(self.total, self.episode + 1), 0

    def step(self) -> None:
        self.steps += 1
        if (now := time.monotonic()) >= self._next:
            self._next = now + PAUSE_SECONDS
            self._show(f"evaluating: episode {self.episode:,}/{self.total:,}, step {self.steps:,}")


def begun_episodes(
    play: Callable[[int], Played | Exception], seeds: Iterable[int], failures: Failures
) -> Iterator[Played]:
    """An episode for each seed, unless its reset fails. A seed's failure is counted once."""
    for seed in seeds:
        played = play(seed)
        if not isinstance(played, Exception) and (played.rewards or not played.failure):
            failures.in_a_row = 0
        error = played if isinstance(played, Exception) else played.failure
        if error is not None and seed not in failures.seeds:
            failures.tolerate(error)
            failures.seeds.append(seed)
        if not isinstance(played, Exception):
            yield played


def _charge_failures(played: list[Played]) -> list[Played]:
    """A failed episode scores no more than the worst that was finished, nor than it had earned."""
    worst = min((x.total for x in played if not x.failure), default=None)
    worst = min(x.total for x in played) if worst is None else worst
    if worst == math.inf:
        raise RunError(f"no episode has a return: {played[0].failure}")
    return [x._replace(total=min(x.total, worst)) if x.failure else x for x in played]


def count_failed(played: Iterable[Played]) -> int:
    return sum(episode.failure is not None for episode in played)


def play_episode(
    act: Callable[[Any], Any],
    env: Adapter,
    statistics: Statistics | None,
    limits: Limits,
    seed: int,
    record: Callable[[Any, Outcome], object] | None = None,
) -> Played | Exception:
    """The result of `episode_steps`, with the actions that `act` gives for single observations."""
    with contextlib.closing(episode_steps(env, statistics, limits, seed, record)) as steps:
        action = None
        while not isinstance(obs := steps.send(action), Played | Exception):
            action = act(obs)
    return obs


def episode_steps(
    env: Adapter,
    statistics: Statistics | None,
    limits: Limits,
    seed: int,
    record: Callable[[Any, Outcome], object] | None = None,
) -> Generator[Any, Any, None]:
    """Yields each observation and is sent its action. Last comes `Played`, or the reset's error.

    Normalizing wrappers keep to `statistics`, and `record` gets each action with its outcome.
    """
    rewards: list[float] = []
    own_rewards: list[float] = []
    ended, limit, digest = False, limits.steps_in(env), xxhash.xxh64()
    scale, terminated, failure = 1.0, False, None
    with own_global_generators(), env.normalizers.frozen(statistics):
        first = obs = attempt(env.reset, seed)
        if isinstance(first, Exception):
            yield first
            return
        while not ended and len(rewards) < limit:
            for _, part in list_parts(obs):
                digest.update(np.asarray(part).tobytes())
            action = yield obs
            last = attempt(env.step, action)
            if isinstance(last, Exception):
                ended, failure = True, last
                break
            if record is not None:
                record(action, last)
            obs, scale, terminated = last.next_obs, last.reward_scale, last.terminated
            ended = terminated or last.truncated
            rewards.append(last.reward)
            own_rewards.append(last.own_reward)
    digest.update(np.array(own_rewards).tobytes())
    success, total = read_info(env.info).get(SUCCESS), math.fsum(own_rewards)
    ending = terminated, not ended, None if failure else success, digest.intdigest(), failure
    yield Played(seed, first, rewards, scale, total, obs, *ending)


def sendable(played: Played | Exception) -> Played | Exception:
    if isinstance(played, Exception):
        return portable(played)
    return played._replace(failure=portable(played.failure)) if played.failure else played


def lost_episode(seed: int, obs: Any, error: Exception) -> Played:
    """One whose process has died, so that its return is unknown."""
    return Played(seed, obs, [], 1.0, math.inf, obs, False, False, None, 0, error)


def count_distinct(played: Sequence[Played]) -> int:
    return len({episode.digest for episode in played})


def repeats_one_episode(played: dict[str, list[Played]]) -> bool:
    """Whether each domain has played several episodes, and the seeds changed nothing in them."""
    return all(len(each) > count_distinct(each) == 1 for each in played.values())


def describe_repeats(count: int, has_domains: bool) -> str:
    return (
        f"All {count:,} episodes{' of each domain' * has_domains} were the same one: the seed "
        "changes nothing, so this does not show how the policy does in any other."
    )


def success_rate(played: Sequence[Played]) -> float | None:
    """None if no episode reports `is_success`. Otherwise one that is silent has failed."""
    reported = [x.success for x in played if isinstance(x.success, int | float)]
    return sum(success > 0 for success in reported) / len(played) if reported else None


def check_q(agent: "Agent[Any]", played: Sequence[Played], clip: float | None) -> dict[str, float]:
    """What the agent expected at the episodes' starts, and the discounted return that followed.

    Q looks past a time limit, so there the agent's estimate stands in for the rest.
    """
    gamma, limit = agent.options.gamma, clip or math.inf
    unit = (
        max(played, key=lambda x: len(x.rewards)).reward_scale
        if agent.options.normalize_reward
        else 1.0
    )
    predicted = agent.value(as_batch([episode.first_obs for episode in played]))
    rest = agent.value(as_batch([episode.last_obs for episode in played]))
    obtained = [
        np.clip(np.multiply(episode.rewards, unit), -limit, limit)
        @ gamma ** np.arange(len(episode.rewards))
        + (0 if episode.terminated else gamma ** len(episode.rewards) * tail)
        for episode, tail in zip(played, rest.tolist(), strict=True)
    ]
    return {"q/predicted": float(predicted.mean()), "q/obtained": float(np.mean(obtained))}
