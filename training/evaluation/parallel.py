"""Playing the episodes of an evaluation side by side, in subprocesses or on a cluster.

The policy stays with the trainer, and is given one observation at a time. So it computes the same
actions, to the bit, as when the episodes are played one after another.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from ..envs.normalizers import Statistics
from ..envs.workers import Worker, Workers
from .rollouts import Limits, Played, episode_steps, lost_episode, sendable

Act = Callable[[Any], Any]


class Rules(NamedTuple):
    """What the episodes have in common."""

    domain: int
    masked: bool
    statistics: Statistics | None
    limits: Limits


class Ended(NamedTuple):
    played: Played | Exception
    attributes: dict[str, str]
    """`Carryover.attributes` after the episode."""

    @property
    def digest(self) -> int | None:
        return None if isinstance(self.played, Exception) else self.played.digest


@dataclass
class Parallel:
    """Plays one domain's episodes in `count` workers, unless each depends on the one before."""

    workers: Workers
    count: int
    say: Callable[[str], object]
    is_independent: bool | None = None
    """Found out in the first evaluation, where one worker plays its first episode again."""

    def play(
        self, rules: Rules, new_actor: Callable[[], Act], seeds: list[int]
    ) -> dict[int, Played | Exception]:
        """Each seed's episode, or nothing if they must be played in one instance."""
        if self.is_independent is False or len(seeds) == 1:
            return {}
        play = partial(_play_together, self.workers, rules, new_actor)
        queues = [seeds[i :: self.count] for i in range(min(self.count, len(seeds)))]
        if self.is_independent is None and not self._can_open(len(queues)):
            return {}
        if self.is_independent:
            ended = play(queues)
        else:
            repeated = queues[-1][:1]
            ended = play([*queues[:-1], queues[-1] + repeated])
            first, again = ended[-1][0], ended[-1].pop()
            if first.digest != again.digest:
                self.workers.close()  # If a new instance differs too, the cause is chance.
                if first.digest == play([repeated])[0][0].digest:
                    self.workers.close()
                    self.is_independent = False
                    self.say("each episode depends on the last, so evaluations play one at a time.")
                    return {}
            elif names := [
                x for x, was in first.attributes.items() if again.attributes.get(x) != was
            ]:
                self.say(
                    f"evaluation episodes are shared among instances, which each keep {names[0]}. "
                    "If that affects later episodes, give the class state() and restore(state)."
                )
            self.is_independent = True
        return {seed: x.played for seed, x in zip(chain(*queues), chain(*ended), strict=True)}

    def _can_open(self, count: int) -> bool:
        """A simulator may allow only so many instances, as with a licence's seats."""
        opened = self.workers.call(_is_alive, dict.fromkeys(range(count), ()))
        if errors := [x for x in opened.values() if isinstance(x, Exception)]:
            self.workers.close()
            self.is_independent = False
            self.say(f"evaluations play one at a time, since no more instances open: {errors[0]}")
        return not errors


def _play_together(
    workers: Workers, rules: Rules, new_actor: Callable[[], Act], queues: Sequence[Sequence[int]]
) -> list[list[Ended]]:
    """Have each worker play its queue of seeds. `new_actor` gives the policy for one episode."""
    ended: list[list[Ended]] = [[] for _ in queues]
    playing: dict[int, tuple[Act, Any]] = {}  # Each episode's policy and first observation.
    calls: dict[int, Any] = {i: (None, (rules, queue[0])) for i, queue in enumerate(queues)}
    workers.call(_is_alive, dict.fromkeys(calls, ()))  # One that died while idle costs no episode.
    while calls:
        results, calls = workers.call(_go_on, calls), {}
        for i, result in results.items():
            queue, begun = queues[i], playing.get(i)
            if isinstance(result, Exception):  # The process has died.
                lost = lost_episode(queue[len(ended[i])], begun[1], result) if begun else result
                result = Ended(lost, {})
            if isinstance(result, Ended):
                playing.pop(i, None)
                ended[i].append(result)
                if len(ended[i]) < len(queue):
                    calls[i] = None, (rules, queue[len(ended[i])])
            else:
                act, _ = playing[i] = begun or (new_actor(), result)
                calls[i] = act(result), None
    return ended


# The rest runs in the workers' processes.


def _is_alive(_: Worker) -> None:
    pass


def _go_on(worker: Worker, action: Any, begin: tuple[Rules, int] | None) -> Any:
    """The next observation, or else `Ended`."""
    if begin is not None:
        (domain, masked, statistics, limits), seed = begin
        worker.choose(domain, masked)
        worker.playing = episode_steps(worker.env, statistics, limits, seed)
    assert worker.playing is not None
    if not isinstance(result := worker.playing.send(action), Played | Exception):
        return result
    worker.playing.close()
    return Ended(sendable(result), worker.env.carryover.attributes())
