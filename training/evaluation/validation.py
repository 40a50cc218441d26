"""Evaluations during training: their curves, the best policy so far, and the callback."""

import contextlib
import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from ...common.disk import write_file
from ...common.errors import DamagedError, writing
from ..checkpoints.policy_file import BEST, policy_state, save_policy
from ..checkpoints.run_folder import set_aside
from ..checkpoints.trained_policy import PolicyFile, TrainedPolicy
from ..envs.adapter import Adapter
from ..envs.carryover import own_global_generators
from ..envs.observation_format import as_batch
from ..logs.console import Console
from ..run import Run
from ..settings.seeds import Use, derive
from ..signals import Interrupted, Stop, interruptible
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

    @interruptible
    def play(self, stop: Stop) -> dict[str, list[Played]]:
        """Each domain's episodes, by its name."""
        run, options, step = self.run, self.run.settings.eval, self.run.progress.step
        total = options.episodes * len(run.eval_envs)
        playing = EvaluationProgress(total, lambda status: self.console.show(step, status))
        frozen = run.episodes.statistics

        def act(obs: Any) -> Any:
            if stop.signal is not None:
                raise Interrupted
            playing.step()
            return run.agent.policy(as_batch([obs]))[0]

        def play(env: Adapter, seed: int) -> Played | Exception:
            run.agent.policy.reset()
            return play_episode(act, env, frozen, self._limits, seed)

        played = {}
        for name, env in run.eval_envs.items():
            seeds = (derive(run.settings.seed, Use.VALIDATION_EPISODE, i) for i in count())
            each = begun_episodes(partial(play, env), seeds, run.failures)
            played[name] = playing.episodes(each, options.episodes)
        run.eval_envs.remember()
        return played

    def record(self, played: dict[str, list[Played]]) -> None:
        run, progress = self.run, self.run.progress
        episodes = [episode for each in played.values() for episode in each]
        if cuts := self._limits.describe_cuts(episodes, "eval."):
            self.console.say_once("cut", cuts)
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

    def _score_to_beat(self, resumed: bool) -> float:
        """That of the folder's best policy, which only a run `resumed` in place should have."""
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
