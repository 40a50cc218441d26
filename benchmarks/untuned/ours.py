"""One run of Relive on a task, with no preset."""

import tempfile
from typing import Any

from tasks import TASKS, make, score


def train_ours(task: str, agent: str, seed: int, control: bool = False, **changes: Any) -> float:
    from relive.training import train

    settings = {"agent": agent, "seed": seed, "steps": TASKS[task].steps, "eval.episodes": 0}
    settings |= {"env.kwargs": {"name": task, "control": control}, **changes}
    with tempfile.TemporaryDirectory() as folder:
        policy = train(make, settings | {"out": folder}, quiet=True).policy
    return score(make(task, control), policy)
