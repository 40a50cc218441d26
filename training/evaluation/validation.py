"""Evaluations during training: their curves, the best policy so far, and the callback."""

import contextlib
import copy
import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

from ...agents import Policy
from ...agents.networks.history import RecurrentState
from ...common.disk import write_file
from ...common.errors import DamagedError, writing
from ..checkpoints.policy_file import BEST, policy_state, save_policy
from ..checkpoints.run_folder import set_aside
from ..checkpoints.trained_policy import PolicyFile, TrainedPolicy
from ..envs.adapter import Adapter
from ..envs.generators import own_global_generators
from ..envs.observation_format import as_batch
from ..logs.console import Console
from ..run import Run
from ..settings.seeds import Use, derive
from ..signals import Interrupted, Stop, interruptible
from .parallel import Act, Parallel, Rules
from .rollouts import (
    EvaluationProgress,
    Limits,
    Played,
    begun_episodes,
    check_q,
    count_failed,
    play_episode,
    repeats_one_episode,
    success_rate,
)


@dataclass(frozen=True)
class Evaluation:
    step: int
    score: float
    """The mean return."""
    policy: TrainedPolicy
    """A copy, which further training leaves alone."""
    best: float
    """The run's highest score so far."""


Callback = Callable[[Evaluation], object]


class Validation:
    """Scores the policy on the same episodes each time, and keeps the best in `folder`."""

    def __init__(self, run: Run, folder: Path, console: Console, resumed: bool) -> None:
        self.run, self.folder, self.console = run, folder, console
        self._limits = Limits(run.settings.eval.max_steps, run.settings.eval.time_limit)
        self.best = self._score_to_beat(resumed)
        self.checkpoint_best()
        workers, copies = run.eval_envs.workers, run.settings.num_envs
        self._parallel = {
            name: Parallel(workers, copies, lambda note: console.say_once(note, f"Note: {note}"))
            for name, env in run.eval_envs.items()
            if workers is not None and not env.carryover.stateful
        }

    def is_due(self) -> bool:
        """Whether `eval.every` calls for an evaluation at this step."""
        settings, progress = self.run.settings, self.run.progress
        step, period = progress.step, settings.eval.period
        if not (settings.eval.episodes and progress.is_due(progress.evaluated_at, period)):
            return False
        if settings.eval.every != "auto":
            return True
        # Doubling leaves runs with steps in common, at which they can be compared.
        cost = max(progress.eval_lengths, default=0) or self._expected_length()
        while period < cost:
            period *= 2
        if period > settings.eval.period:
            self.console.say_once(
                "period",
                f"Note: an evaluation takes about {cost:,} steps, so there is at most one in "
                f"{period:,} steps of training. Set eval.every for more.",
            )
        room = max(settings.steps, settings.schedule_steps) - sum(progress.eval_lengths)
        return step % period < settings.num_envs and 2 * cost <= room  # This one, and the last.

    @interruptible
    def play(self, stop: Stop) -> dict[str, list[Played]]:
        """Each domain's episodes, by its name."""
        run, options, step = self.run, self.run.settings.eval, self.run.progress.step
        total = options.episodes * len(run.eval_envs)
        playing = EvaluationProgress(total, lambda status: self.console.show(step, status))
        frozen = run.episodes.statistics

        def act(policy: Policy, obs: Any) -> Any:
            if stop.signal is not None:
                raise Interrupted
            playing.step()
            return policy(as_batch([obs]))[0]

        def new_actor() -> Act:
            playing.begin()
            policy = copy.copy(run.agent.policy)
            policy.carried = RecurrentState()
            policy.reset()
            return partial(act, policy)

        def play(env: Adapter, ahead: dict[int, Any], seed: int) -> Any:
            run.agent.policy.reset()
            here = partial(act, run.agent.policy)
            return ahead.get(seed) or play_episode(here, env, frozen, self._limits, seed)

        played: dict[str, list[Played]] = {}
        for domain, (name, env) in enumerate(run.eval_envs.items()):
            ahead = {}
            if parallel := self._parallel.get(name):
                rules = Rules(domain, run.episodes.masked, frozen, self._limits)
                ahead = parallel.play(rules, new_actor, [*islice(self._seeds(), options.episodes)])
                playing.episode = domain * options.episodes
            each = begun_episodes(partial(play, env, ahead), self._seeds(), run.failures)
            played[name] = playing.episodes(each, options.episodes)
        run.eval_envs.remember()
        return played

    def record(self, played: dict[str, list[Played]]) -> None:
        run, progress = self.run, self.run.progress
        episodes = [episode for each in played.values() for episode in each]
        if cuts := self._limits.describe_cuts(episodes, "eval."):
            self.console.say_once("cut", cuts)
        if self.is_due():
            progress.eval_lengths.append(sum(len(episode.rewards) for episode in episodes))
        progress.eval_returns = [episode.total for episode in episodes]
        progress.eval_repeats = repeats_one_episode(played)
        score = statistics.fmean(progress.eval_returns)
        progress.eval_steps.append(progress.step)
        progress.eval_curve.append(score)
        fewest = min(progress.eval_failed, default=0)
        progress.eval_failed.append(failed := count_failed(episodes))
        values = check_q(run.agent, episodes, run.settings.reward_clip)
        values["eval/return"] = score
        progress.eval_success = success_rate(episodes)
        if progress.eval_success is not None:
            values["eval/success"] = progress.eval_success
        if run.failures.limit or run.failures.count:
            values["eval/failures"] = len(run.failures.seeds)
        for name in run.settings.domains.variants:
            values[f"eval/return/{name}"] = mean = statistics.fmean(x.total for x in played[name])
            progress.domain_curves.setdefault(name, []).append(mean)
        run.board.write(progress.step, values)
        # Fewer failures come first, since nobody knows what a failed episode would have cost.
        is_best = self.best == -math.inf or (-failed, score) >= (-fewest, self.best)
        if is_best and not run.settings.offline:  # There, scores choose nothing.
            self.best = score
            save_policy(
                self.folder / BEST, run.agent.policy, run.policy_inputs(), progress.step, score
            )

    def checkpoint_best(self) -> None:
        """Remember the best policy as of a checkpoint. A killed run may have left a later one."""
        path, step = self.folder / BEST, self.run.progress.step
        self._checkpointed = None
        with contextlib.suppress(DamagedError):
            self._checkpointed = path.read_bytes() if PolicyFile(path).step <= step else None

    @writing()
    def revert_best(self) -> None:
        """Discard any best policy that was found after the last checkpoint."""
        if self._checkpointed is None:
            (self.folder / BEST).unlink(missing_ok=True)
        else:
            write_file(self.folder / BEST, self._checkpointed)

    def call_back(self, callback: Callback) -> bool:
        """Show the caller the evaluation just recorded. Returns whether the run should stop."""
        run, step, score = self.run, self.run.progress.step, self.run.progress.eval_curve[-1]
        state = policy_state(run.agent.policy, run.policy_inputs(), step, score)
        policy = TrainedPolicy(state, lambda _: run.agent.policy.frozen())
        with own_global_generators():
            return bool(callback(Evaluation(step, score, policy, max(run.progress.eval_curve))))

    def _seeds(self) -> Iterator[int]:
        return (derive(self.run.settings.seed, Use.VALIDATION_EPISODE, i) for i in count())

    def _expected_length(self) -> int:
        """The steps of an evaluation, if its episodes are as long as those of training."""
        run, current = self.run, self.run.episodes.current
        if finished := sum(episode.number for episode in current):
            length = (run.episodes.taken - sum(episode.length for episode in current)) // finished
        else:
            length = max((episode.length for episode in current), default=0)
        each = (min(length, self._limits.steps_in(env)) for env in run.eval_envs.values())
        return int(run.settings.eval.episodes * sum(each))

    def _score_to_beat(self, resumed: bool) -> float:
        """The score of the folder's best policy, which only a run `resumed` in place has."""
        path, curve = self.folder / BEST, self.run.progress.eval_curve
        try:
            score = PolicyFile(path).score
            return -math.inf if score is None else score
        except DamagedError as error:
            if path.exists():
                with writing():
                    loss = f"{error}. It has been moved to {set_aside(path).name}"
            elif resumed and curve and not self.run.settings.offline:
                loss = f"{path} is missing"
            else:
                return -math.inf
        was = f" The best score was {max(curve):.4g}." if curve else ""
        self.console.say(
            f"Warning: {loss}.{was} {BEST} will hold the best policy from step "
            f"{self.run.progress.step:,} on."
        )
        return -math.inf
