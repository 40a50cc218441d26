"""Telling the user about work that takes long: beforehand, and while an evaluation plays."""

import math
import time
from collections.abc import Callable, Iterator

from ..envs.making import time_limit
from ..run import Run

PAUSE_SECONDS = 1.0
"""Training and evaluation show where they are at least this often, if their steps allow."""
_UPDATES_A_DAY, _STEPS_A_DAY = 10_000 * 86_400, 50_000 * 86_400
"""About what the smallest networks and the fastest environments manage."""


class Playing:
    """Counts an evaluation's episodes and steps, and shows them once it has taken a while."""

    def __init__(self, total: int, show: Callable[[str], object]) -> None:
        self.total, self.episode, self.steps = total, 0, 0
        self._show, self._next = show, time.monotonic() + PAUSE_SECONDS

    def episodes(self, count: int) -> Iterator[int]:
        for index in range(count):
            self.episode, self.steps = self.episode + 1, 0
            yield index

    def step(self) -> None:
        self.steps += 1
        if (now := time.monotonic()) >= self._next:
            self._next = now + PAUSE_SECONDS
            self._show(f"evaluating: episode {self.episode:,}/{self.total:,}, step {self.steps:,}")


def warn_of_ages(run: Run, say: Callable[[str], object]) -> None:
    """Name a setting that would keep even a fast machine busy for more than a day."""
    settings, options = run.settings, run.settings.eval
    rounds = max(0, settings.steps - settings.warmup) // settings.train_every
    updates = rounds * settings.updates_per_train
    if settings.updates_per_train > 1 and updates > _UPDATES_A_DAY:
        say(
            f"Warning: updates_per_train={settings.updates_per_train} makes {updates:,} updates, "
            f"which would take {_in_words(updates / _UPDATES_A_DAY)} or more."
        )
    evaluations = -(-settings.steps // (options.every or settings.steps))
    lengths = sum(
        min(time_limit(env.env) or options.max_steps, options.time_limit or math.inf)
        for env in run.eval_envs.values()
    )
    if (steps := evaluations * options.episodes * lengths) > _STEPS_A_DAY:
        say(
            f"Warning: eval.episodes={options.episodes} with eval.every={options.every} makes up "
            f"to {steps:,} steps of evaluation, which could take {_in_words(steps / _STEPS_A_DAY)}."
        )


def _in_words(days: float) -> str:
    return f"{days / 365:,.0f} years" if days >= 730 else f"{days:.1f} days"
