"""The evaluate command: score a policy, compare runs, or describe or export a buffer."""

from collections.abc import Sequence
from pathlib import Path

from ...common.errors import UsageError
from ...common.state_folder import MANIFEST
from ..config.compose import load_config
from ..config.overrides import apply, as_path, split
from ..config.settings import EvaluateSettings, check
from ..monitor.console import Console
from ..replay.datasets.export import export
from ..reports.results import find_runs
from ..reports.score import score
from ..saving import run_folder
from ..saving.policy_file import checkpoint_folder

_USES = {
    "score a policy": {"checkpoint", "episodes", "max_steps", "seed", "render", "video"},
    "compare runs": {"baseline", "target"},
    "read a buffer": {"buffer", "export", "memory", "checkpoint"},
}


def evaluate(arguments: Sequence[str]) -> int:
    given, overrides = split(arguments, ("run", "checkpoint", "baseline", "export", "memory"))
    defaults = load_config("evaluate")
    apply(config := defaults | given, overrides)
    options, console = check(EvaluateSettings, config), Console()
    changed = {key for key in defaults if config[key] != defaults[key]} - {"run"}
    path, use = _choose(options)
    if unused := sorted(changed - _USES[use]):
        purpose = next(purpose for purpose, keys in _USES.items() if unused[0] in keys)
        raise UsageError(f"{unused[0]}= is to {purpose}, but this command would {use} in {path}")

    if use == "score a policy":
        score(path, options, console)
    elif use == "compare runs":
        from ..reports.compare import compare

        compare(path, options.baseline, options.target, console)
    else:
        path = checkpoint_folder(path, options.checkpoint)
        if options.export is not None:
            export(path, options.memory, options.export, console)
        if options.buffer or options.export is None:
            from ..reports.buffer import describe_buffer

            describe_buffer(path, options.memory, console)
    return 0


def _choose(options: EvaluateSettings) -> tuple[Path, str]:
    path = as_path(options.run)
    if options.run != "latest" and not (run_folder.is_run(path) or run_folder.is_checkpoint(path)):
        if (path / MANIFEST).is_file():
            return path, "read a buffer"
        if path.is_dir() and [run for run in find_runs(path) if run != path]:
            return path, "compare runs"
    path = run_folder.find_run("run", options.run)
    return path, "read a buffer" if options.buffer or options.export else "score a policy"
