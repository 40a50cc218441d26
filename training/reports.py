"""Choosing a report: score a policy, compare runs, describe a buffer, or export."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym

from ..common.errors import UsageError
from ..common.state import MANIFEST
from .checkpoints import run_folder
from .checkpoints.policy_file import checkpoint_folder, load_policy
from .envs.arguments import arguments_of
from .envs.python_envs import Source, name_of
from .evaluation.buffer_export import export
from .evaluation.onnx_file import SUFFIX, export_onnx
from .evaluation.score import OtherEnv, score
from .experiments.results import find_runs
from .logs.console import Console
from .plan import ENVIRONMENTS
from .settings.defaults import choose_env
from .settings.files import load_config
from .settings.overrides import Change, apply, as_path
from .settings.schema import EvaluateSettings, check

LITERAL = ("run", "checkpoint", "baseline", "references", "export", "memory", "env", "controller")
"""The keys whose values are taken as typed."""
_USES = {
    "score a policy": {
        "checkpoint", "episodes", "max_steps", "time_limit", "max_failures", "seed", "render",
        "video", "trace", "env", "env.kwargs", "controller", "num_envs",
    },
    "compare runs": {"baseline", "target", "references"},
    "read a buffer": {"buffer", "export", "memory", "checkpoint"},
    "export a policy": {"export", "checkpoint"},
}  # fmt: skip


def report(
    literal: dict[str, str],
    changes: Sequence[Change],
    console: Console,
    env: Source | None = None,
    controller: str | Callable[..., Any] | None = None,
) -> dict[str, Any]:
    """Returns what it wrote as JSON. `env` and `controller` are a Python caller's."""
    defaults = load_config("evaluate")
    of_env = [change for change in changes if change.path[0] in ("env", "eval")]
    apply(config := defaults | literal, [change for change in changes if change not in of_env])
    options = check(EvaluateSettings, config)
    changed = {key for key in defaults if config[key] != defaults[key]} - {"run", "trust"}
    passed = {"env": env, "controller": controller, "env.kwargs": of_env or None}
    changed |= {key for key, value in passed.items() if value is not None}
    other = _other_env(options.env if env is None else env, of_env)
    path, use = _choose(options)
    if unused := sorted(changed - _USES[use]):
        purpose = next(purpose for purpose, keys in _USES.items() if unused[0] in keys)
        raise UsageError(f"{unused[0]}= is to {purpose}, but this command would {use} in {path}")

    if use == "score a policy":
        rival = options.controller if controller is None else controller
        return score(path, options, console, other, rival)
    if use == "export a policy":
        trained = load_policy(
            path, options.checkpoint, console.say, rebuild=True, trust=options.trust
        )
        export_onnx(trained, as_path(str(options.export)), console.say)
        return {}
    if use == "compare runs":
        from .experiments.comparison import compare  # Late, since matplotlib takes a while.

        references = None if options.references is None else as_path(options.references)
        return compare(path, options.baseline, options.target, references, console)
    path = checkpoint_folder(path, options.checkpoint)
    if options.export is not None:
        export(path, options.memory, options.export, console)
        if not options.buffer:
            return {}
    from .evaluation.buffer_report import describe_buffer

    return describe_buffer(path, options.memory, console)


def _other_env(source: Source | None, changes: list[Change]) -> OtherEnv:
    """Here `eval.kwargs` means the same as `env.kwargs`, since there is only evaluation."""
    for change in changes:
        if change.path[1:2] != ("kwargs",):
            raise UsageError(
                f"{change.key} is not a key of this command, which changes the environment with "
                "env= and +env.kwargs.NAME=VALUE. See --help"
            )
    changes = [change._replace(path=("env", *change.path[1:])) for change in changes]
    if source is None:
        return OtherEnv(changes)
    env_id = choose_env(name_of(source), ENVIRONMENTS)[1]
    if isinstance(source, gym.Env) or (
        callable(source) and not inspect.signature(source).parameters
    ):
        return OtherEnv(changes, env_id, arguments_of(source), takes_kwargs=False)
    return OtherEnv(changes, env_id, arguments_of(source))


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
