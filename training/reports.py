"""Choosing a report: score a policy, compare runs, describe a buffer, or export."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..common.errors import UsageError
from ..common.state import MANIFEST
from .checkpoints import run_folder
from .checkpoints.policy_file import checkpoint_folder, load_policy
from .evaluation.buffer_export import export
from .evaluation.onnx_file import SUFFIX, export_onnx
from .evaluation.score import OtherEnv, score
from .experiments.groups import find_runs
from .logs.console import Console
from .settings.files import load_config
from .settings.overrides import Change, apply, as_path
from .settings.schema import EvaluateSettings, check

LITERAL = ("run", "checkpoint", "baseline", "export", "memory")
"""The keys whose values are taken as typed."""
_USES = {
    "score a policy": {
        "checkpoint", "episodes", "max_steps", "time_limit", "max_failures", "seed", "render",
        "video", "env",
    },
    "compare runs": {"baseline", "target"},
    "read a buffer": {"buffer", "export", "memory", "checkpoint"},
    "export a policy": {"export", "checkpoint"},
}  # fmt: skip


def report(
    literal: dict[str, str],
    changes: Sequence[Change],
    console: Console,
    env: OtherEnv | None = None,
) -> dict[str, Any]:
    """Returns what it wrote as JSON."""
    defaults = load_config("evaluate")
    apply(config := defaults | literal, changes)
    options = check(EvaluateSettings, config)
    changed = {key for key in defaults if config[key] != defaults[key]} - {"run", "trust"}
    changed |= {"env"} if env else set()
    path, use = _choose(options)
    if unused := sorted(changed - _USES[use]):
        purpose = next(purpose for purpose, keys in _USES.items() if unused[0] in keys)
        raise UsageError(f"{unused[0]}= is to {purpose}, but this command would {use} in {path}")

    if use == "score a policy":
        return score(path, options, console, env)
    if use == "export a policy":
        trained = load_policy(
            path, options.checkpoint, console.say, rebuild=True, trust=options.trust
        )
        export_onnx(trained, as_path(str(options.export)), console.say)
        return {}
    if use == "compare runs":
        from .experiments.comparison import compare  # Late, since matplotlib takes a while.

        return compare(path, options.baseline, options.target, console)
    path = checkpoint_folder(path, options.checkpoint)
    if options.export is not None:
        export(path, options.memory, options.export, console)
        if not options.buffer:
            return {}
    from .evaluation.buffer_report import describe_buffer

    return describe_buffer(path, options.memory, console)


def _choose(options: EvaluateSettings) -> tuple[Path, str]:
    path = as_path(options.run)
    if (options.export or "").lower().endswith(SUFFIX):
        return run_folder.find_run("run", options.run), "export a policy"
    if options.run != "latest" and not (run_folder.is_run(path) or run_folder.is_checkpoint(path)):
        if (path / MANIFEST).is_file():
            return path, "read a buffer"
        if (path / run_folder.SEARCH).is_file() and (path / run_folder.FINALISTS).is_dir():
            return path / run_folder.FINALISTS, "compare runs"  # One seed of a trial shows little.
        if path.is_dir() and [run for run in find_runs(path) if run != path]:
            return path, "compare runs"
    path = run_folder.find_run("run", options.run)
    return path, "read a buffer" if options.buffer or options.export else "score a policy"
