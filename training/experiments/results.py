"""Reading the results of finished runs. Nothing that they name is imported."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ...common.errors import UsageError
from ..checkpoints import run_folder
from ..settings.files import read_yaml, take_checksum
from ..settings.schema import EVAL_PERIOD, flatten
from ..settings.upgrade import upgrade

_IRRELEVANT = (
    "seed", "launch_folder", "threads", "subprocesses", "remote", "render", "log", "checkpoint",
    "auto_capacity", "logged",
)  # fmt: skip
"""Settings that do not tell one kind of run from another."""
_RELEVANT_IN_EVAL = ("stop_at", "time_limit", "share_env", "kwargs")
T = TypeVar("T")


@dataclass(frozen=True)
class FinishedRun:
    name: str
    seed: int
    settings: dict[str, str]
    """The settings as text, by dotted key."""
    steps: np.ndarray
    """When it was evaluated."""
    curves: dict[str, np.ndarray]
    """The mean returns at `steps`, by domain. The name "" has the run as a whole."""
    seconds: float
    memory_bytes: int
    stopped_at: int | None
    """The step at which it stopped early. Its curves go on from there at their last score."""
    success: float | None = None
    """The last evaluation's success rate, if the environment reports one."""


def find_runs(folder: Path) -> list[Path]:
    marks = (run_folder.CONFIG, run_folder.LOG)
    found = {path.parent for mark in marks for path in folder.glob(f"**/{mark}")}
    return sorted(p for p in found if not any(x[0] == "." for x in p.relative_to(folder).parts))


def read_results(folder: Path) -> tuple[list[FinishedRun], dict[str, str]]:
    """The finished runs, and why each other one is left out."""
    found, left_out = [], {}
    for path in find_runs(folder):
        name = path.relative_to(folder).as_posix()
        try:
            # With every added key, which an old run has even if its agent's class lacks it.
            take_checksum(settings := upgrade(read_yaml(path / run_folder.CONFIG)))
            if not run_folder.finished_steps(path):
                left_out[name] = _why_unfinished(path, settings["steps"])
                continue
            summary = run_folder.read_summary(path)
            if summary["eval_steps"][-1:] != [summary["steps"]]:
                left_out[name] = "not evaluated at its end (eval.episodes=0)"
                if (estimate := summary.get("offline", {}).get("policy_return")) is not None:
                    left_out[name] = f"has no score, but an estimated return of {estimate:.6g}"
                continue
            code = {"code": "+".join(run_folder.read_code(path)) or "none"}
            found.append(_read(name, settings | code, summary))
        except KeyError as error:
            left_out[name] = f"unreadable: its settings or its summary have no {error.args[0]}"
        except (OSError, UsageError, ValueError, LookupError, TypeError) as error:
            left_out[name] = f"unreadable: {' '.join(str(error).split())}"
    results: dict[object, FinishedRun] = {}
    for result in _with_labels_shared(found):
        first = results.setdefault((result.seed, *sorted(result.settings.items())), result)
        if first is not result:
            left_out[result.name] = f"repeats the settings and seed of {first.name}"
    return list(results.values()), left_out


def _with_labels_shared(runs: list[FinishedRun]) -> Iterator[FinishedRun]:
    """Runs without a label get that of the runs with the same settings, if there is just one."""
    for alike in split_by(runs, lambda run: frozenset((run.settings | {"label": ""}).items())):
        labels = {run.settings["label"] for run in alike if "label" in run.settings}
        label = {"label": labels.pop()} if len(labels) == 1 else {}
        yield from (replace(run, settings=run.settings | label) for run in alike)


def _read(name: str, settings: dict[str, Any], summary: dict[str, Any]) -> FinishedRun:
    relevant = {key: value for key, value in settings.items() if key not in _IRRELEVANT}
    if relevant["label"] is None:
        del relevant["label"]
    carried = _steps_not_taken(settings, summary)
    engine = "torch" if settings["agent"]["engine"] == "torch" else "fused"  # As auto tries to be.
    # What really ran: config.yaml may ask for an extension that has not begun.
    relevant |= {
        "steps": max([summary["steps"], *carried]),
        "eval": {key: settings["eval"][key] for key in _RELEVANT_IN_EVAL},
        "agent": {**settings["agent"], "engine": engine},
    }
    if (auto := settings["auto_capacity"]) and auto["chosen"] == settings["memory"]["capacity"]:
        relevant["memory"] = {**settings["memory"], "capacity": auto["wanted"]}  # On any machine.
    curves = {"": summary["eval_curve"], **summary["domain_curves"]}
    return FinishedRun(
        name,
        int(settings["seed"]),
        {key: str(value) for key, value in flatten(relevant) if value != {}},
        np.array(summary["eval_steps"] + carried, np.int64),
        {
            domain: np.array(curve + curve[-1:] * len(carried), float)
            for domain, curve in curves.items()
        },
        sum(float(summary[f"{part}_seconds"]) for part in ("train", "eval", "checkpoint")),
        int(summary["memory_bytes"]),
        summary["steps"] if carried else None,
        float(summary["eval_success"]) if "eval_success" in summary else None,
    )


def _steps_not_taken(settings: dict[str, Any], summary: dict[str, Any]) -> list[int]:
    """When a run that stopped early would have been evaluated, had it gone on."""
    step, end = summary["steps"], summary.get("planned_steps", 0)
    every, copies = settings["eval"]["every"] or end, settings["num_envs"]
    if step >= end:
        return []
    every = EVAL_PERIOD if every == "auto" else every
    due = [*range((step // every + 1) * every, end, every), end]
    return sorted({math.ceil(due_at / copies) * copies for due_at in due})


def _why_unfinished(path: Path, steps: int) -> str:
    if (reason := run_folder.read_failure(path)) is not None:
        return f"failed: {reason}"
    if (path / run_folder.SUMMARY).exists():
        return f"unreadable: {run_folder.SUMMARY} is damaged"
    if not (path / run_folder.LOG).exists():
        return "not started"
    return f"unfinished: saved at step {run_folder.saved_step(path):,} of {steps:,}"


def split_by(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    found = defaultdict(list)
    for item in items:
        found[key(item)].append(item)
    return list(found.values())
