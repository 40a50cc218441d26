"""What happens between stretches of the loop: logging, evaluation and checkpoints."""

import contextlib
import statistics
from pathlib import Path

from ...common.errors import DamagedError, RunError
from ..config.seeds import Use, derive
from ..envs.playing import Played, check_q, describe_cuts, play
from ..loop import diverged, train_until
from ..run import Run
from ..saving.checkpoints import save_checkpoint
from ..saving.policy_file import BEST, TrainedPolicy, save_policy
from .console import Console
from .signals import Stop


class _InterruptedError(Exception):
    pass


class Supervisor:
    def __init__(self, run: Run, folder: Path, console: Console, saved_at: int | None) -> None:
        self.run, self.folder, self.console = run, folder, console
        self.saved_at = saved_at
        """The step of the newest checkpoint in `folder`."""
        self.best = -float("inf")
        with contextlib.suppress(DamagedError):  # The next evaluation writes a new one.
            score = TrainedPolicy(folder / BEST).score
            self.best = self.best if score is None else score
        self._recent_return = "-"
        self._clock = run.progress.step, run.progress.seconds["train"]

    def finish(self, stop: Stop) -> None:
        """Train to the end, or until `stop`, and leave a checkpoint either way."""
        settings, progress = self.run.settings, self.run.progress
        log = settings.log
        periods = (log.every, log.diagnostics_every, settings.eval.every, settings.checkpoint.every)
        with self.console.progress(progress.step, settings.steps):
            while True:
                done = progress.step >= settings.steps
                with progress.timing("train"):
                    if self._due(progress.logged_at, log.every, done):
                        self._log()
                    if log.diagnostics_every and self._due(
                        progress.diagnosed_at, log.diagnostics_every, done
                    ):
                        progress.diagnosed_at = progress.step
                        self.run.diagnostics.log(
                            self.run.memories.named, self.run.board, progress.step
                        )
                if self._due(progress.evaluated_at, settings.eval.every, done):
                    self._evaluate(stop)
                leaving = done or stop.signal is not None
                if leaving or self._due(self.saved_at or 0, settings.checkpoint.every, False):
                    self.save()
                if leaving:
                    return
                pauses = [(progress.step // every + 1) * every for every in periods if every]
                self._train(min(settings.steps, *pauses), stop)

    def save(self) -> None:
        progress = self.run.progress
        if self.saved_at != progress.step:
            self._check_weights()
            with progress.timing("checkpoint"):
                save_checkpoint(self.run, self.folder)
            self.saved_at = progress.step

    def _due(self, last: int, every: int, done: bool) -> bool:
        step = self.run.progress.step
        return step > last and (done or (every > 0 and step // every > last // every))

    def _train(self, last_step: int, stop: Stop) -> None:
        try:
            with self.run.progress.timing("train"):
                train_until(self.run, last_step, stop)
        except RunError:
            raise
        except (Exception, SystemExit):
            if self.run.episodes.unplayed is not None:  # The environment raised: all else is sound.
                self.save()
            raise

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
        means = run.board.flush(progress.step)
        if "train/return" in means:
            self._recent_return = f"{means['train/return']:.4g}"
        self.console.show(progress.step, f"return {self._recent_return}  {speed:,.0f} steps/s")

    def _evaluate(self, stop: Stop) -> None:
        run, progress, options = self.run, self.run.progress, self.run.settings.eval

        def watch() -> None:
            if stop.signal is not None:
                raise _InterruptedError

        self._check_weights()
        seeds = [
            derive(run.settings.seed, Use.VALIDATION_EPISODE, i) for i in range(options.episodes)
        ]
        try:
            with progress.timing("eval"):
                played = {
                    name: list(play(run.agent.policy, env, seeds, options.max_steps, watch))
                    for name, env in run.eval_envs.items()
                }
        except _InterruptedError:
            return  # It is still due when the run resumes.
        except RunError:
            raise
        except (Exception, SystemExit):
            self.save()
            raise
        self._record(played)

    def _record(self, played: dict[str, list[Played]]) -> None:
        run, progress = self.run, self.run.progress
        episodes = [episode for each in played.values() for episode in each]
        if cut := sum(episode.cut for episode in episodes):
            limit = run.settings.eval.max_steps
            self.console.say_once("cut", describe_cuts(cut, limit, "eval.max_steps"))
        progress.eval_returns = [episode.total for episode in episodes]
        score = statistics.fmean(progress.eval_returns)
        progress.eval_steps.append(progress.step)
        progress.eval_curve.append(score)
        values = {"eval/return": score, **check_q(run.agent, episodes, run.settings.reward_clip)}
        for name in run.settings.domains.variants:
            values[f"eval/return/{name}"] = mean = statistics.fmean(x.total for x in played[name])
            progress.domain_curves.setdefault(name, []).append(mean)
        run.board.write(progress.step, values)
        if score >= self.best:
            self.best = score
            save_policy(self.folder / BEST, run.agent.policy, run.raw_space, progress.step, score)

    def _check_weights(self) -> None:
        if not self.run.agent.is_finite():
            raise diverged("the weights are not finite")
