"""What a run logs as it trains: curves, the status line, replay diagnostics and warnings."""

import contextlib
import inspect
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..agents.engine import StaleTapeError
from .advice.symptoms import symptoms
from .envs.generators import own_global_generators
from .logs.console import Console, format_score
from .logs.episode_table import MAX_COLUMNS
from .offline.estimate import assess
from .run import Run


class Monitor:
    def __init__(self, run: Run, console: Console) -> None:
        self.run, self.console = run, console
        self._recent_return, self._examined_at = "-", run.progress.step
        self._clock = run.progress.step, run.progress.seconds["train"]
        run.agent.torch_engine.on_fallback = lambda why: console.say_once(
            "engine", f"From step {run.progress.step:,}, the agent runs on torch: {why}."
        )

    def log(self, done: bool) -> None:
        """Write whichever of the curves and the diagnostics are due."""
        run, progress, options = self.run, self.run.progress, self.run.settings.log
        self.pass_on_warnings()
        with progress.timing("train"):
            if progress.is_due(progress.logged_at, options.every, done):
                progress.logged_at = progress.step
                self._write_curves()
            every = options.diagnostics_every
            if every and progress.is_due(progress.diagnosed_at, every, done):
                progress.diagnosed_at = progress.step
                run.diagnostics.log(run.memories.named, run.board, progress.step)

    def say_score(self) -> None:
        """Print the evaluation that has just been recorded."""
        progress = self.run.progress
        *earlier, score = progress.eval_curve
        line = f"Step {progress.step:,}: score {format_score(score)}"
        if len(progress.eval_returns) > 1 and not progress.eval_repeats:
            line += f" ± {statistics.pstdev(progress.eval_returns):.3g}"
        if progress.eval_success is not None:
            line += f", success {progress.eval_success:.0%}"
        if failed := progress.eval_failed[-1]:
            line += f", with {failed:,} of {len(progress.eval_returns):,} episodes failed"
        ranks = [(-n, x) for n, x in zip(progress.eval_failed, progress.eval_curve, strict=True)]
        self.console.say(line + ", the best so far" * bool(earlier and ranks[-1] > max(ranks[:-1])))

    @contextlib.contextmanager
    def hooked(self, folder: Path, after: int) -> Iterator[None]:
        """Give `log.hook` the steps `after` one. A class gets an instance, which is then closed."""
        self._hook, self.hooked_at = self.run.hook, after
        with contextlib.ExitStack() as stack:
            if inspect.isclass(self.run.hook):
                with own_global_generators():
                    self._hook = self._hook(folder, self.run.settings.model_dump())
                if hasattr(self._hook, "close"):
                    stack.callback(self._hook.close)
            stack.callback(self.call_hook)  # A signal may come in the middle of an evaluation.
            try:
                yield
            except StaleTapeError:  # This step will be taken again.
                self.run.board.fresh = {}
                raise

    def call_hook(self) -> None:
        """Give `log.hook` all the curves of this step at once."""
        curves, self.run.board.fresh = self.run.board.fresh, {}
        if curves and self._hook is not None and self.run.progress.step > self.hooked_at:
            self.hooked_at = self.run.progress.step
            with own_global_generators():
                self._hook(self.run.progress.step, {tag: float(x) for tag, x in curves.items()})

    def assess(self) -> dict[str, Any]:
        """An offline run's assessment. Its curves make one more call of the hook."""
        found, step = assess(self.run), self.run.progress.step
        curves = found.keys() & {"policy_return", "controller_return", "distance"}
        self.run.board.write(step, {f"offline/{key}": found[key] for key in curves})
        self.hooked_at = step - 1
        return found

    def pass_on_warnings(self) -> None:
        """Print what the environments have had to say, each line once."""
        run, say = self.run, self.console.say_once
        for warnings in run.episodes.warnings, run.failures.warnings:
            while warnings:
                say(warning := warnings.pop(0), f"Warning: {warning}")

    def show(self, more: str = "") -> None:
        recent = "offline" if self.run.settings.offline else f"return {self._recent_return}"
        self.console.show(self.run.progress.step, recent + more)

    def look_for_symptoms(self, ending: bool) -> None:
        """Warn at each quarter of the run. What still holds at its end is said again."""
        progress, quarter = self.run.progress, max(1, self.run.settings.steps // 4)
        if ending or progress.is_due(self._examined_at, quarter):
            self._examined_at = step = progress.step
            for topic, words in symptoms(self.run):
                self.console.say_once(f"{topic} {ending}", f"Warning at step {step:,}: {words}.")

    def _write_curves(self) -> None:
        run, progress = self.run, self.run.progress
        (step, seconds), self._clock = self._clock, (progress.step, progress.seconds["train"])
        speed = (progress.step - step) / max(1e-9, progress.seconds["train"] - seconds)
        run.board.add({"memory/size": len(run.memory), "speed/steps_per_second": speed})
        run.board.add({f"schedule/{name}": x for name, x in run.agent.schedules().items()})
        sampler = next(iter(run.memories.own.values())).sampler
        if (beta := getattr(sampler, "current_beta", None)) is not None:
            run.board.add({"schedule/beta": beta})
        if run.failures.limit or run.failures.count:
            run.board.add({"train/failures": run.failures.count - len(run.failures.seeds)})
        means = run.board.flush(progress.step)
        if run.board.table.is_full:
            note = f"Note: info has too many keys. Only {MAX_COLUMNS} columns are logged."
            self.console.say_once("columns", note)
        if "train/return" in means:
            self._recent_return = format_score(means["train/return"])
        self.show(f"  {speed:,.0f} steps/s")
