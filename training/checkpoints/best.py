"""The best policy so far, when a run is resumed."""

import math
from collections.abc import Callable
from pathlib import Path

from ...common.errors import DamagedError, writing
from ..logs.progress import Progress
from .policy_file import BEST
from .run_folder import set_aside
from .trained_policy import PolicyFile


def best_score(
    folder: Path, progress: Progress, in_place: bool, say: Callable[[str], object]
) -> float:
    """The score to beat. Only a run that goes on `in_place` has had a best policy in `folder`."""
    path = folder / BEST
    try:
        score = PolicyFile(path).score
        return -math.inf if score is None else score
    except DamagedError as error:
        if path.exists():
            with writing():
                moved = set_aside(path)
            loss = f"{error}. It has been moved to {moved.name}"
        elif in_place and progress.eval_curve:
            loss = f"{path} is missing"
        else:
            return -math.inf
    was = f" The best score was {max(progress.eval_curve):.4g}." if progress.eval_curve else ""
    say(f"Warning: {loss}.{was} {BEST} will hold the best policy from step {progress.step:,} on.")
    return -math.inf
