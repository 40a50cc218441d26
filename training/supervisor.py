"""What happens between stretches of the loop: logging, evaluation and checkpoints."""

import math
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..common.errors import RunError
from .advice.symptoms import symptoms
from .checkpoints.best import best_score
from .checkpoints.checkpoint import amend_checkpoint, save_checkpoint
from .checkpoints.policy_file import BEST, policy_state, save_policy
from .checkpoints.trained_policy import TrainedPolicy
from .envs.adapter import own_global_generators
from .evaluation.progress import PAUSE_SECONDS, EvaluationProgress
from .evaluation.rollouts import Limits, Played, check_q, play, success_rate
from .logs.console import Console
from .logs.episode_table import MAX_COLUMNS
from .loop import diverged, train_until
from .run import Run
from .settings.seeds import Use, derive
from .signals import Interrupted, Stop, interruptible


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


class Supervisor:
    def __init__(self, run: Run, folder: Path, console: Console, saved_at: int | None) -> None:
        self.run, self.folder, self.console = run, folder, console
        self.saved_at = saved_at
        """The step of the newest checkpoint in `folder`."""
        self._saved_time = time.monotonic()
        self.best = best_score(folder, run.progress, saved_at is not None, console.say)
        self._recent_return, self._examined_at = "-", run.progress.step
        self._limits = Limits(run.settings.eval.max_steps, run.settings.eval.time_limit)
        self._clock = run.progress.step, run.progress.seconds["train"]

    def finish(self, stop: Stop, callback: Callback | None = None) -> str | None:
        """Train to the end, or until `stop`, and leave a checkpoint either way.

        Returns what ended the run: `steps`, `stop_at` or `callback`. After a signal it is None.
        """
        try:
            return self._supervise(stop, callback)
        except Interrupted:  # The step or the evaluation is still due when the run resumes.
            self.save()
            return None

    def _supervise(self, stop: Stop, callback: Callback | None) -> str | None:
        settings, progress = self.run.settings, self.run.progress
        log, options = settings.log, settings.eval
        periods = (log.every, log.diagnostics_every, options.every, settings.checkpoint.every)
        with self.console.progress(progress.step, settings.steps):
            while True:
                done = progress.step >= settings.steps
                with progress.timing("train"):
                    if self._due(progress.logged_at, log.every, done):
                        self._log()
                    self._diagnose(done)
                reason = "steps" if done else None
                if options.episodes and self._due(progress.evaluated_at, options.every, done):
                    self._evaluate(stop, done)
                    if callback is not None and self._call_back(callback):
                        reason = "callback"
                else:
                    self._save_if_due(stop, done)
                if settings.eval.is_enough(progress.score):
                    reason = "stop_at"
                self._look_for_symptoms(reason is not None)
                if reason is not None or stop.signal is not None:
                    self.save()
                    return reason
                pauses = [(progress.step // every + 1) * every for every in periods if every]
                self._train(min(settings.steps, *pauses), stop)

    def save(self, by_clock: bool = False) -> None:
        progress = self.run.progress
        if self.saved_at != progress.step:
            self._check_weights()
            with progress.timing("checkpoint"):
                save_checkpoint(self.run, self.folder, by_clock)
            self.saved_at, self._saved_time = progress.step, time.monotonic()

    def _save_if_due(self, stop: Stop, done: bool) -> None:
        if done or self._due(self.saved_at or 0, self.run.settings.checkpoint.every, False):
            self.save()
        elif time.monotonic() >= self._save_by() and stop.signal is None:
            self.save(by_clock=True)

    def _save_by(self) -> float:
        return self._saved_time + (60 * self.run.settings.checkpoint.minutes or math.inf)

    def _due(self, last: int, every: int, done: bool) -> bool:
        step = self.run.progress.step
        return step > last and (done or (every > 0 and step // every > last // every))

    def _train(self, last_step: int, stop: Stop) -> None:
        deadline = min(self._save_by(), time.monotonic() + PAUSE_SECONDS)
        try:
            with self.run.progress.timing("train"):
                train_until(self.run, last_step, stop, deadline)
        except RunError:
            raise
        except (Exception, SystemExit):
            if self.run.episodes.unplayed is not None:  # The environment raised: all else is sound.
                self.save()
            raise
        if self.run.progress.step < last_step:  # A slow environment, far from its next log.
            self.console.show(self.run.progress.step, f"return {self._recent_return}")

    def _log(self) -> None:
        run, progress = self.run, self.run.progress
        (step, seconds), self._clock = self._clock, (progress.step, progress.seconds["train"])
        speed = (progress.step - step) / max(1e-9, progress.seconds["train"] - seconds)
        progress.logged_at = progress.step
        run.board.add({"memory/size": len(run.memory), "speed/steps_per_second": speed})
        run.board.add({f"schedule/{name}": x for name, x in run.agent.schedules().items()})
        sampler = next(iter(run.memories.own.values())).sampler
        if (beta := getattr(sampler, "current_beta", None)) is not None:
            run.board.add({"schedule/beta": beta})
        while run.memories.notes:
            self.console.say_once(note := run.memories.notes.pop(0), note)
        while run.episodes.notes:
            self.console.say_once(note := run.episodes.notes.pop(0), f"Warning: {note}")
        means = run.board.flush(progress.step)
        if run.board.table.is_full:
            note = f"Note: info has too many keys. Only {MAX_COLUMNS} columns are logged."
            self.console.say_once("columns", note)
        if "train/return" in means:
            self._recent_return = f"{means['train/return']:.4g}"
        self.console.show(progress.step, f"return {self._recent_return}  {speed:,.0f} steps/s")

    def _diagnose(self, done: bool) -> None:
        run, progress, every = self.run, self.run.progress, self.run.settings.log.diagnostics_every
        if every and self._due(progress.diagnosed_at, every, done):
            progress.diagnosed_at = progress.step
            run.diagnostics.log(run.memories.named, run.board, progress.step)

    def _look_for_symptoms(self, ending: bool) -> None:
        """At each quarter of the run. What still holds at its end is said again."""
        step, quarter = self.run.progress.step, max(1, self.run.settings.steps // 4)
        if ending or self._due(self._examined_at, quarter, False):
            self._examined_at = step
            for topic, words in symptoms(self.run):
                self.console.say_once(f"{topic} {ending}", f"Warning at step {step:,}: {words}.")

    def _call_back(self, callback: Callback) -> bool:
        """Whether the caller wants to stop. The run is saved if the caller's code raises."""
        run, step, score = self.run, self.run.progress.step, self.run.progress.eval_curve[-1]
        state = policy_state(run.agent.policy, run.policy_inputs(), step, score)
        policy = TrainedPolicy(state, lambda _: run.agent.policy.frozen())
        try:
            with own_global_generators():
                return bool(callback(Evaluation(step, score, policy, max(run.progress.eval_curve))))
        except BaseException:
            self.save()
            raise

    def _evaluate(self, stop: Stop, done: bool) -> None:
        """A checkpoint that is due comes first, since an evaluation may take long or never end."""
        run, progress, options = self.run, self.run.progress, self.run.settings.eval
        # Not for the extra one at a run's end, so that an extended run equals a longer one.
        cutting = options.share_env and self._due(progress.evaluated_at, options.every, False)
        outdated = cutting and self.saved_at == progress.step  # Its memory may lack the cut.
        if cutting:
            run.memory.end_episode(0)
            run.agent.end_episode(0)
        self._save_if_due(stop, done)
        self._check_weights()
        try:
            with progress.timing("eval"):
                played = self._play(stop)
            if cutting:
                run.episodes.cut()
        except RunError:
            raise
        except (Exception, SystemExit):
            self.save()
            raise
        self._record(played)
        if self.saved_at == progress.step and not outdated:
            with progress.timing("checkpoint"):
                amend_checkpoint(run, self.folder)

    @interruptible
    def _play(self, stop: Stop) -> dict[str, list[Played]]:
        run, options, step = self.run, self.run.settings.eval, self.run.progress.step
        total = options.episodes * len(run.eval_envs)
        playing = EvaluationProgress(total, lambda status: self.console.show(step, status))
        frozen = run.episodes.statistics

        def watch() -> None:
            if stop.signal is not None:
                raise Interrupted
            playing.step()

        def seeds() -> Iterator[int]:
            for i in playing.episodes(options.episodes):
                yield derive(run.settings.seed, Use.VALIDATION_EPISODE, i)

        return {
            name: list(play(run.agent.policy, env, frozen, seeds(), self._limits, watch))
            for name, env in run.eval_envs.items()
        }

    def _record(self, played: dict[str, list[Played]]) -> None:
        run, progress = self.run, self.run.progress
        episodes = [episode for each in played.values() for episode in each]
        if cuts := self._limits.describe_cuts(episodes, "eval."):
            self.console.say_once("cut", cuts)
        progress.eval_returns = [episode.total for episode in episodes]
        score = statistics.fmean(progress.eval_returns)
        progress.eval_steps.append(progress.step)
        progress.eval_curve.append(score)
        unit = run.episodes.reward_unit(run.episodes.statistics)
        values = check_q(run.agent, episodes, unit, run.settings.reward_clip)
        values["eval/return"] = score
        progress.eval_success = success_rate(episodes)
        if progress.eval_success is not None:
            values["eval/success"] = progress.eval_success
        for name in run.settings.domains.variants:
            values[f"eval/return/{name}"] = mean = statistics.fmean(x.total for x in played[name])
            progress.domain_curves.setdefault(name, []).append(mean)
        run.board.write(progress.step, values)
        if score >= self.best:
            self.best = score
            save_policy(
                self.folder / BEST, run.agent.policy, run.policy_inputs(), progress.step, score
            )

    def _check_weights(self) -> None:
        if not self.run.agent.is_finite():
            raise diverged("the weights are not finite")
        if not all(learner.is_whole() for learner in self.run.agent.learners.values()):
            raise RunError(
                "a network's parameter has been replaced, and is no longer trained. Change "
                "parameters in place, as p.data.copy_(value) does"
            )
