"""What a run logs as it trains: curves, the status line, replay diagnostics and warnings."""

from .advice.symptoms import symptoms
from .logs.console import Console
from .logs.episode_table import MAX_COLUMNS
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

    def pass_on_warnings(self) -> None:
        """Print what the environments have had to say, each line once."""
        run, say = self.run, self.console.say_once
        for warnings in run.episodes.warnings, run.failures.warnings:
            while warnings:
                say(warning := warnings.pop(0), f"Warning: {warning}")

    def show(self, more: str = "") -> None:
        self.console.show(self.run.progress.step, f"return {self._recent_return}{more}")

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
            self._recent_return = f"{means['train/return']:.4g}"
        self.show(f"  {speed:,.0f} steps/s")
