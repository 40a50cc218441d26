"""How a search's runs have ended. Their folders are the only record, so a kill loses none."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from ...checkpoints import run_folder
from ..comparison.estimates import area


@dataclass(frozen=True)
class Outcome:
    state: Literal["finished", "pruned", "diverged", "failed", "unfinished"]
    curve: dict[int, float] = field(default_factory=dict)
    """Each evaluation's score, by step."""
    score: float = -np.inf
    """The last of them."""
    area: float = -np.inf
    reason: str = ""


def read_outcome(folder: Path, stop_at: float | None = None) -> Outcome:
    """Runs that reach `stop_at` score alike, and the one that was quickest has the largest area."""
    if not run_folder.finished_steps(folder):
        if (reason := run_folder.read_failure(folder)) is None:
            return Outcome("unfinished")
        return Outcome("diverged" if "has diverged" in reason else "failed", reason=reason)
    summary = run_folder.read_summary(folder)
    steps, scores = summary["eval_steps"], summary["eval_curve"]
    if stop_at is not None:
        scores = [min(score, stop_at) for score in scores]
    end = max(summary["planned_steps"], steps[-1])
    return Outcome(
        "pruned" if summary["stopped_by"] == "callback" else "finished",
        dict(zip(steps, scores, strict=True)),
        scores[-1],
        area(np.array([*steps, end]), np.array([*scores, scores[-1]])),
    )
