"""The trainer: start or resume a run, evaluate and save it on time, and stop it."""

import contextlib
import gc
import math
import sys
import time
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from signal import Signals
from typing import NamedTuple, cast

from ..agents.engine import StaleTapeError
from ..common import VERSION
from ..common.checkpoints import list_checkpoints, read_newest
from ..common.errors import RunError, UsageError, writing
from .advice.introduction import introduce, warn_of_long_work
from .checkpoints import run_folder
from .checkpoints.checkpoint import (
    amend_checkpoint,
    clear_leftovers,
    load_checkpoint,
    save_checkpoint,
)
from .checkpoints.load_agent import load_agent
from .checkpoints.load_buffer import load_buffer
from .envs.generators import own_global_generators
from .evaluation.rollouts import PAUSE_SECONDS
from .evaluation.validation import Callback, Validation
from .logs.console import Console
from .loop import diverged, learn, train_until, truncate
from .monitor import Monitor
from .offline.variety import set_constraint
from .plan import Plan
from .run import Run
from .settings.schema import flatten
from .signals import Interrupted, Stop, interruptible
from .summary import conclude, resume_command, say_already_finished

_LIBRARIES = ("gymnasium", "torch", "numpy", "numba", "hydra-core")
_SETTLING_UPDATES = 4000
"""On the logs, before an offline agent goes online: its actions may have had other bounds."""


class Ending(NamedTuple):
    folder: Path
    signal: Signals | None = None
    """The signal that cut the run short, if any did."""


def run_plan(
    plan: Plan, typed: str, console: Console, stop: Stop, callback: Callback | None = None
) -> Ending:
    """Train as planned. `typed` is the command, for the log."""
    if callback is not None and not plan.settings.eval.episodes:
        raise UsageError("a callback is called after each evaluation, but eval.episodes is 0")
    if plan.folder and run_folder.is_finished(plan.folder, plan.settings):
        run_folder.relabel(plan.folder, plan.settings.label)
        say_already_finished(plan.settings, plan.folder, console)
        return Ending(plan.folder)
    outcome = _attempt(plan, typed, console, stop, callback)
    if isinstance(outcome, Plan) and outcome.folder is not None:
        gc.collect()  # Two replay buffers may not fit in RAM.
        with contextlib.nullcontext() if plan.continuing else run_folder.claim(outcome.folder):
            return run_plan(outcome, typed, console, stop, callback)
    return cast(Ending, outcome)


def _attempt(
    plan: Plan, typed: str, console: Console, stop: Stop, callback: Callback | None
) -> Ending | Plan:
    """Returns how the run ended, or after a failed audit the plan to resume it on torch."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(console.announcing_compilation())
        begun = plan.branch_from or (plan.folder and list_checkpoints(plan.folder))
        run = Run(plan.settings, None if begun else plan.ram_share)
        stack.callback(run.close)
        warn_of_long_work(run, console.say)
        resumed = _start_or_resume(run, plan, console)
        _choose_engine(run, plan.fallback or run.progress.fallback)

        stack.enter_context(stop.listening())
        stack.callback(_close, run)  # While it listens, since a frozen environment may not close.
        folder = _open_folder(run, plan, typed, console, stack)
        with own_global_generators():  # The first episode has begun, and this builds a network.
            introduce(run, folder, console)
        trainer = Trainer(run, folder, console, stop, callback)
        if resumed or run.progress.preloaded or run.settings.load_agent:
            trainer.save()  # From here on the run needs no other folder.
        try:
            return trainer.finish(plan.hooked_at)
        except StaleTapeError as error:
            console.say(
                f"At step {run.progress.step:,}, an audit found that {error.reason}. The steps "
                f"after {trainer.saved_at or 0:,} are discarded, and taken again on torch."
            )
            trainer.validation.revert_best()
            again = Plan(run.settings, folder, plan.buffer_timeout, True, fallback=error.reason)
            return replace(again, hooked_at=trainer.monitor.hooked_at)


class Trainer:
    """Runs the training loop, and pauses it for logs, evaluations and checkpoints."""

    def __init__(
        self, run: Run, folder: Path, console: Console, stop: Stop, callback: Callback | None
    ) -> None:
        self.run, self.folder, self.console = run, folder, console
        self.stop, self.callback = stop, callback
        self.saved_at = run.progress.step if list_checkpoints(folder) else None
        """The step of the newest checkpoint in `folder`."""
        self._saved_time, self._first_update = time.monotonic(), run.progress.updates
        self.monitor = Monitor(run, console)
        self.validation = Validation(run, folder, console, resumed=self.saved_at is not None)

    def train(self) -> str | None:
        """Returns what ended the run: `steps`, `stop_at` or `callback`, or None for a signal."""
        settings, progress = self.run.settings, self.run.progress
        while True:
            done = progress.step >= settings.steps
            reason = "steps" if done else None
            self.monitor.log(done)
            is_last = done and settings.eval.episodes and progress.score is None
            if is_last or self.validation.is_due():
                self.evaluate(done)
                if self._tell_users_code(self.callback):
                    reason = "callback"
            else:
                self._save_if_due(done)
                self._tell_users_code(None)
            if settings.eval.is_enough(progress.score) and not progress.eval_failed[-1]:
                reason = "stop_at"
            self.monitor.look_for_symptoms(ending=reason is not None)
            if reason is not None or self.stop.signal is not None:
                self.save()
                return reason
            self._train_until_next_pause()

    def evaluate(self, done: bool) -> None:
        """Score the policy. A checkpoint that is due comes first: an evaluation may never end."""
        run, progress = self.run, self.run.progress
        # A shared environment loses its training episode. The extra evaluation at a run's end
        # leaves the episode to be replayed, so that an extended run equals a longer one.
        cutting = run.settings.shares_env and self.validation.is_due()
        outdated = cutting and self.saved_at == progress.step  # Its memory may lack the cut.
        if cutting:
            truncate(run, 0)
        self._save_if_due(done)
        self._check_agent()
        try:
            with progress.timing("eval"):
                played = self.validation.play(self.stop)
            if cutting:
                run.episodes.cut([0])
        except BaseException:
            self.save()
            raise
        self.validation.record(played)
        self.monitor.say_score()
        self.monitor.pass_on_warnings()
        if self.saved_at == progress.step and not outdated:
            with progress.timing("checkpoint"):
                amend_checkpoint(run, self.folder)
            self.validation.checkpoint_best()

    def save(self, by_clock: bool = False) -> None:
        """Write a checkpoint, unless this step has one."""
        progress = self.run.progress
        if self.saved_at != progress.step:
            self._check_agent()
            with progress.timing("checkpoint"):
                save_checkpoint(self.run, self.folder, by_clock)
            self.saved_at, self._saved_time = progress.step, time.monotonic()
            self.validation.checkpoint_best()

    def finish(self, hooked_at: int) -> Ending:
        """Train to the end or to a signal, and report how the run ended."""
        run = self.run
        self.stop.rescue = self._save_and_leave
        try:
            bar = self.console.progress(run.progress.step, run.settings.steps)
            with self.monitor.hooked(self.folder, hooked_at):
                with bar:
                    reason = self.train()
                assessment = self.monitor.assess() if reason and run.settings.offline else None
        except Interrupted:  # The step or the evaluation is still due when the run resumes.
            reason = None
        except RunError as error:
            if not run.agent.torch_engine.strict:
                run.agent.audit()  # A stale tape may be the cause, and that can be mended.
            step = run.progress.step + (run.episodes.unplayed is not None)
            message = f"at step {step:,}, {error}."
            self.console.note(message)
            run_folder.note_failure(self.folder, message)
            message += self._intact_checkpoint()
            if run.episodes.unplayed is not None:
                message += f" To go on: {resume_command(run.settings, self.folder)}"
            raise RunError(message) from error
        except SystemExit as error:  # As an environment does when its window is closed.
            raise RunError(f"the environment called exit.{self._intact_checkpoint()}") from error
        except Exception as error:
            self.console.note(f"Stopped by {error!r}")
            run_folder.note_failure(self.folder, repr(error))
            resume = resume_command(run.settings, self.folder)
            error.add_note(f"{self._intact_checkpoint()} To go on: {resume}".strip())
            raise
        finally:
            self.stop.rescue = None
        if reason is None:
            self._save_and_leave()
            return Ending(self.folder, self.stop.signal)
        conclude(run, self.folder, reason, assessment, self.console)
        return Ending(self.folder)

    def _train_until_next_pause(self) -> None:
        run, settings, step = self.run, self.run.settings, self.run.progress.step
        log = settings.log
        periods = log.every, log.diagnostics_every, settings.eval.period, settings.checkpoint.every
        pause = min(settings.steps, *((step // every + 1) * every for every in periods if every))
        deadline = min(self._save_by(), time.monotonic() + PAUSE_SECONDS)
        try:
            with run.progress.timing("train"), run.agent.unwatched():
                train_until(run, pause, self.stop, deadline)
        except BaseException:
            if run.episodes.unplayed is not None:  # The environment failed: all else is sound.
                self.save()
            raise
        if run.progress.step < pause:  # A slow environment, far from its next log.
            self.monitor.show()

    def _tell_users_code(self, callback: Callback | None) -> bool:
        """Call the hook, and return whether `callback` stops the run. An error in either saves."""
        try:
            self.monitor.call_hook()
            return callback is not None and self.validation.call_back(callback)
        except BaseException:
            self.save()
            raise

    def _save_if_due(self, done: bool) -> None:
        if done or self.run.progress.is_due(self.saved_at or 0, self.run.settings.checkpoint.every):
            self.save()
        elif time.monotonic() >= self._save_by() and self.stop.signal is None:
            self.save(by_clock=True)

    def _save_by(self) -> float:
        return self._saved_time + (60 * self.run.settings.checkpoint.minutes or math.inf)

    def _save_and_leave(self) -> None:
        self.save()
        assert self.stop.signal is not None
        self.console.say(f"Stopped by {self.stop.signal.name} and saved at step {self.saved_at:,}.")
        self.console.say(f"  resume    {resume_command(self.run.settings, self.folder)}")
        self.console.screen.show_cursor()
        self.stop.rescue = None

    def _check_agent(self) -> None:
        """Before each evaluation and checkpoint, so that no broken agent is scored or saved."""
        agent, progress = self.run.agent, self.run.progress
        agent.audit()
        progress.fallback = agent.torch_engine.fallback
        progress.used_torch |= agent.engine == "torch" and progress.updates > self._first_update
        if not self.run.agent.is_finite():
            raise diverged("the weights are not finite")
        if not all(learner.is_whole() for learner in self.run.agent.learners.values()):
            raise RunError(
                "a network's parameter has been replaced, and is no longer trained. Change "
                "parameters in place, as p.data.copy_(value) does"
            )

    def _intact_checkpoint(self) -> str:
        step = self.saved_at
        return "" if step is None else f" The checkpoint of step {step:,} is intact."


@interruptible
def _start_or_resume(run: Run, plan: Plan, console: Console) -> bool:
    """Bring a new `run` to where it starts. Returns whether that is a checkpoint."""
    if plan.folder is not None and list_checkpoints(plan.folder):
        found = read_newest(plan.folder, lambda path: load_checkpoint(run, path), console.say)
    elif plan.branch_from is not None:
        found = load_checkpoint(run, plan.branch_from)
    else:
        if plan.folder is not None and plan.continuing:
            run_folder.check_never_saved(plan.folder)
        if plan.folder is not None and (plan.folder / run_folder.LOG).exists():
            console.say(f"{plan.folder} has no checkpoint yet, so it starts again.")
        if run.settings.load_agent is not None:
            load_agent(run, run.settings.load_agent, console.say)
        if run.settings.load_buffer is not None:
            load_buffer(run, run.settings.load_buffer, plan.buffer_timeout, console)
        if run.settings.constraint.reach is not None:
            set_constraint(run, console.say)
            goes_online = not run.settings.offline and run.settings.load_agent is not None
            for _ in range(_SETTLING_UPDATES if goes_online else 0):
                learn(run)
        run.episodes.start()
        return False
    console.say(f"Resuming at step {run.progress.step:,}, from {found}.")
    if names := ", ".join(run.agent.unrestored):
        console.say(
            f"The agent's {names} could not be restored, so the run will differ from one that "
            "never stopped. Create objects in build, and keep long lists in arrays."
        )
    for stream in run.episodes.replay():
        truncate(run, stream)
    return True


def _choose_engine(run: Run, fallback: str | None) -> None:
    """A run that has fallen back to torch stays there, unless `agent.engine=fused` insists."""
    engine = run.agent.torch_engine
    if fallback and engine.fused and not engine.strict:
        engine.fall_back(fallback)
        run.why_not_fused = fallback


@writing()
def _open_folder(
    run: Run, plan: Plan, typed: str, console: Console, stack: contextlib.ExitStack
) -> Path:
    """Claim the run's folder, and open its logs at the present step."""
    choices = (run.settings.choices[group] for group in ("env", "agent", "memory"))
    folder = plan.folder or run_folder.make_folder(*choices, f"seed{run.settings.seed}")
    if not plan.continuing:
        folder.mkdir(parents=True, exist_ok=True)
        stack.enter_context(run_folder.claim(folder))
        run_folder.check_unused(folder)
    run_folder.write_settings(folder, run.settings, None if plan.continuing else plan.given)
    run_folder.note_code(folder, run.settings)
    for outdated in (run_folder.SUMMARY, run_folder.FAILURE):
        (folder / outdated).unlink(missing_ok=True)
    versions = ", ".join([f"relive {VERSION}", *(f"{x} {version(x)}" for x in _LIBRARIES)])
    console.log_to(
        folder / run_folder.LOG,
        f"$ {typed}",
        f"{time.strftime('%Y-%m-%d %H:%M:%S')}, Python {sys.version.split()[0]}, {versions}",
    )
    clear_leftovers(folder, run.progress.step, console.say)
    lost = run.board.open(folder, run.progress.step, dict(flatten(run.settings.model_dump())))
    if lost and list_checkpoints(folder):  # A branch leaves its earlier curves in the other run.
        console.say(
            f"Warning: the run's curves will have a gap before step {run.progress.step:,}. "
            f"Missing or cut short: {', '.join(lost)}"
        )
    stack.callback(run.board.close)
    return folder


def _close(run: Run) -> None:
    with contextlib.suppress(Interrupted):
        run.close()
