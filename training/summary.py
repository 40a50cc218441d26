"""The summary of a finished run, on disk and on the screen."""

import contextlib
import statistics
from pathlib import Path
from typing import Any

from ..common import VERSION
from ..common.errors import DamagedError
from .checkpoints import run_folder
from .checkpoints.policy_file import BEST
from .checkpoints.trained_policy import PolicyFile
from .envs.python_envs import FROM_PYTHON
from .evaluation.rollouts import describe_repeats
from .logs.command_line import command
from .logs.console import Console, format_score
from .logs.progress import Progress
from .offline.estimate import describe
from .run import Run
from .settings.schema import Settings


def conclude(
    run: Run, folder: Path, reason: str, assessment: dict[str, Any] | None, console: Console
) -> None:
    """Write `summary.json`, and print the score and the commands that may follow."""
    settings, progress, returns = run.settings, run.progress, run.progress.eval_returns
    mean = progress.score
    std = None if mean is None else statistics.pstdev(returns)
    success = None if mean is None else progress.eval_success
    summary = {
        "version": VERSION,
        "steps": progress.step,
        "planned_steps": settings.steps,
        "stopped_by": reason,
        "updates": progress.updates,
        "env_failures": run.failures.count,
        **{f"{activity}_seconds": seconds for activity, seconds in progress.seconds.items()},
        "engine": "torch" if progress.used_torch else run.agent.engine,
        "eval_return": mean,
        "eval_std": std,
        **({} if success is None else {"eval_success": success}),
        "memory_bytes": run.memory.nbytes,
        "eval_steps": progress.eval_steps,
        "eval_curve": progress.eval_curve,
        "domain_curves": progress.domain_curves,
    }
    if assessment:
        summary["offline"] = assessment
    summary["total_seconds"] = seconds = progress.total_seconds
    run_folder.write_json(folder / run_folder.SUMMARY, summary)
    if reason != "steps":
        cause = f"eval.stop_at={settings.eval.stop_at}" if reason == "stop_at" else "the callback"
        console.say(f"Stopped by {cause}.")
    effort = f"{progress.step:,} steps in {seconds:.1f} s"
    if mean is None:
        console.say(f"Finished {effort}{', with no evaluation' * (not settings.has_no_env)}.")
    else:
        score = f"Score {format_score(mean)}"
        if progress.eval_repeats:
            repeats = describe_repeats(settings.eval.episodes, bool(progress.domain_curves))
            console.say(f"{score} after {effort}. {repeats}")
        elif len(returns) == 1:
            console.say(f"{score} in one episode, after {effort}.")
        else:
            console.say(f"{score} ± {std:.3g} over {len(returns)} episodes, after {effort}.")
        if success is not None:
            console.say(f"  success   {success:.0%}")
        for name, curve in progress.domain_curves.items():
            console.say(f"  {name:<9} {format_score(curve[-1])}")
    for line in describe(assessment, run) if assessment else ():
        console.say(line)
    if best := _clearly_better(run.progress, folder):
        console.say(
            f"The best policy, of step {best.step:,}, scored {format_score(best.score or 0)}, "
            "clearly more than the last. To use it, evaluate or load the run with checkpoint=best."
        )
    if run.failures.count:
        console.say(f"  failures  {run.failures.count:,}, each of which ended an episode")
    if not progress.updates:
        console.say(
            "Note: the agent has learned nothing, because the run ended before its first update. "
            f"Learning starts after warmup={settings.warmup} steps: raise steps, or lower warmup."
        )
    console.say(f"  view      {command('tensorboard', '--logdir', str(folder))}")
    if settings.has_no_env:
        export = f"export={folder / 'policy.onnx'}"
        console.say(f"  export    {command('evaluate', f'run={folder}', export)}")
    elif settings.env.id.endswith(FROM_PYTHON):
        console.say(f"  evaluate  evaluate({str(folder)!r}, env=env)")
    else:
        console.say(f"  evaluate  {command('evaluate', f'run={folder}')}")
    console.say(f"  resume    {resume_command(settings, folder, progress.step, mean)}")


def _clearly_better(progress: Progress, folder: Path) -> PolicyFile | None:
    """The best policy, if it leads by three standard errors and a tenth of the curve's range."""
    if progress.score is None:
        return None
    returns, curve = progress.eval_returns, progress.eval_curve
    error = statistics.stdev(returns) / len(returns) ** 0.5 if len(returns) > 1 else 0
    margin = max(3 * error, (max(curve) - min(curve)) / 10)
    with contextlib.suppress(DamagedError):
        best = PolicyFile(folder / BEST)
        if best.score is not None and best.score > progress.score + margin:
            return best
    return None


def resume_command(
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


def say_already_finished(settings: Settings, folder: Path, console: Console) -> None:
    summary = run_folder.read_summary(folder)
    more = resume_command(settings, folder, summary["steps"], summary["eval_return"])
    console.say(f"{folder} has already finished, at step {summary['steps']:,}. To go on: {more}")
