"""A run from its plan to its summary: its start or resumption, its folder, and its end."""

import contextlib
import statistics
import sys
import time
from importlib.metadata import version
from pathlib import Path
from signal import Signals
from typing import NamedTuple

from ..common.errors import RunError, UsageError, writing
from ..memory.toolkit import list_checkpoints, read_newest
from .advice.introduction import introduce, warn_of_long_work
from .checkpoints import run_folder
from .checkpoints.checkpoint import clear_leftovers, load_checkpoint
from .checkpoints.load_agent import load_agent
from .checkpoints.load_buffer import load_buffer
from .envs.python_envs import FROM_PYTHON
from .logs.command_line import command
from .logs.console import Console
from .plan import Plan
from .run import Run
from .settings.schema import Settings, flatten
from .signals import Interrupted, Stop, interruptible
from .supervisor import Callback, Supervisor

_LIBRARIES = ("gymnasium", "torch", "numpy", "numba", "hydra-core")


class Ending(NamedTuple):
    folder: Path
    signal: Signals | None = None
    """The one that cut the run short, if any did."""


def carry_out(
    plan: Plan, typed: str, console: Console, stop: Stop, callback: Callback | None = None
) -> Ending:
    """Train as planned. `typed` is the command, for the log."""
    if callback is not None and not plan.settings.eval.episodes:
        raise UsageError("a callback is called after each evaluation, but eval.episodes is 0")
    with contextlib.ExitStack() as stack:
        stack.enter_context(console.announcing_compilation())
        if plan.folder and run_folder.is_finished(plan.folder, plan.settings):
            summary = run_folder.read_summary(plan.folder)
            more = _resume_command(
                plan.settings, plan.folder, summary["steps"], summary["eval_return"]
            )
            where = f"at step {summary['steps']:,}"
            console.say(f"{plan.folder} has already finished, {where}. To go on: {more}")
            return Ending(plan.folder)
        run = stack.enter_context(contextlib.closing(Run(plan.settings)))
        warn_of_long_work(run, console.say)
        resumed = _start_or_resume(run, plan, console)

        stack.enter_context(stop.listening())
        stack.callback(_close, run)  # While it listens, since a frozen environment may not close.
        folder = _open_folder(run, plan, typed, console, stack)
        introduce(run, folder, console)
        run.agent.torch_engine.on_fallback = lambda why: console.say_once(
            "engine", f"From step {run.progress.step:,}, some of the work runs on torch: {why}."
        )
        saved_at = run.progress.step if list_checkpoints(folder) else None
        supervisor = Supervisor(run, folder, console, saved_at)
        resume = _resume_command(run.settings, folder)

        def save_and_leave() -> None:
            supervisor.save()
            assert stop.signal is not None
            console.say(f"Stopped by {stop.signal.name} and saved at step {run.progress.step:,}.")
            console.say(f"  resume    {resume}")
            console.screen.show_cursor()
            stop.rescue = None

        stop.rescue = save_and_leave
        try:
            if resumed or run.progress.preloaded or run.settings.load_agent:
                supervisor.save()  # From here on the run needs no other folder.
            reason = supervisor.finish(stop, callback)
        except RunError as error:
            step = run.progress.step + (run.episodes.unplayed is not None)
            message = f"at step {step:,}, {error}."
            console.note(message)
            run_folder.note_failure(folder, message)
            raise RunError(message + _intact_checkpoint(supervisor)) from error
        except SystemExit as error:  # As an environment does when its window is closed.
            raise RunError(
                f"the environment called exit.{_intact_checkpoint(supervisor)}"
            ) from error
        except Exception as error:
            console.note(f"Stopped by {error!r}")
            run_folder.note_failure(folder, repr(error))
            error.add_note(f"{_intact_checkpoint(supervisor)} To go on: {resume}".strip())
            raise
        finally:
            stop.rescue = None
        if reason is None:
            save_and_leave()
            return Ending(folder, stop.signal)
        _conclude(run, folder, reason, console)
    return Ending(folder)


def _close(run: Run) -> None:
    with contextlib.suppress(Interrupted):
        run.close()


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
        run.episodes.start()
        return False
    console.say(f"Resuming at step {run.progress.step:,}, from {found}.")
    if lost := run.episodes.replay():
        console.say(
            "The episode in progress could not be restored by replaying it, so it is closed as "
            "truncated and a new one begins. The run will differ from one that never stopped."
        )
    for stream in lost:
        run.memory.end_episode(stream)
        run.agent.end_episode(stream)
    return True


@writing()
def _open_folder(
    run: Run, plan: Plan, typed: str, console: Console, stack: contextlib.ExitStack
) -> Path:
    choices = (run.settings.choices[group] for group in ("env", "agent", "memory"))
    folder = plan.folder or run_folder.make_folder(*choices, f"seed{run.settings.seed}")
    if not plan.continuing:
        folder.mkdir(parents=True, exist_ok=True)
        stack.enter_context(run_folder.claim(folder))
        run_folder.check_unused(folder)
    run_folder.write_settings(folder, run.settings, None if plan.continuing else plan.given)
    for outdated in (run_folder.SUMMARY, run_folder.FAILURE):
        (folder / outdated).unlink(missing_ok=True)
    versions = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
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


def _conclude(run: Run, folder: Path, reason: str, console: Console) -> None:
    settings, progress, returns = run.settings, run.progress, run.progress.eval_returns
    mean = progress.score
    std = None if mean is None else statistics.pstdev(returns)
    success = None if mean is None else progress.eval_success
    summary = {
        "steps": progress.step,
        "planned_steps": settings.steps,
        "stopped_by": reason,
        "updates": progress.updates,
        **{f"{activity}_seconds": seconds for activity, seconds in progress.seconds.items()},
        "engine": run.agent.engine,
        "eval_return": mean,
        "eval_std": std,
        **({} if success is None else {"eval_success": success}),
        "memory_bytes": run.memory.nbytes,
        "eval_steps": progress.eval_steps,
        "eval_curve": progress.eval_curve,
        "domain_curves": progress.domain_curves,
    }
    run_folder.write_json(folder / run_folder.SUMMARY, summary)
    if reason != "steps":
        cause = f"eval.stop_at={settings.eval.stop_at}" if reason == "stop_at" else "the callback"
        console.say(f"Stopped by {cause}.")
    effort = f"{progress.step:,} steps in {progress.seconds['train']:.1f} s"
    if mean is None:
        console.say(f"Finished {effort}, with no evaluation.")
    else:
        console.say(f"Score {mean:.4g} ± {std:.3g} over {len(returns)} episodes, after {effort}.")
        if success is not None:
            console.say(f"  success   {success:.0%}")
        for name, curve in progress.domain_curves.items():
            console.say(f"  {name:<9} {curve[-1]:.4g}")
    if not progress.updates:
        console.say(
            "Note: the agent has learned nothing, because the run ended before its first update. "
            f"Learning starts after warmup={settings.warmup} steps: raise steps, or lower warmup."
        )
    console.say(f"  view      {command('tensorboard', '--logdir', str(folder))}")
    if settings.env.id.endswith(FROM_PYTHON):
        console.say(f"  evaluate  evaluate({str(folder)!r}, env=env)")
    else:
        console.say(f"  evaluate  {command('evaluate', f'run={folder}')}")
    console.say(f"  resume    {_resume_command(settings, folder, progress.step, mean)}")


def _resume_command(
    settings: Settings, folder: Path, step: int = 0, score: float | None = None
) -> str:
    """The command that trains on from `step`, past whichever end the run has reached."""
    keys: dict[str, object] = {"resume": str(folder)}
    if step >= settings.steps:
        keys["steps"] = 2 * max(step, settings.warmup)
    if settings.eval.is_enough(score):
        keys["eval.stop_at"] = None
    if settings.env.id.endswith(FROM_PYTHON):
        return f"train(env, {keys})"
    return command("train", *(f"{key}={'null' if x is None else x}" for key, x in keys.items()))


def _intact_checkpoint(supervisor: Supervisor) -> str:
    step = supervisor.saved_at
    return "" if step is None else f" The checkpoint of step {step:,} is intact."
