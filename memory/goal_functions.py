"""Calling an environment's `compute_reward` and `compute_terminated` for many steps."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np

from ..common.nested import map_parts

GoalFunction = Callable[[Any, Any, Any], Any]
"""A function of an achieved goal, a desired goal and an `info` dict."""
TRIAL_ROWS = 1000


class BatchedFunction:
    """Calls a goal function with a whole batch if it can take one, and otherwise step by step.

    A function written for one step often takes a batch without complaint and answers wrongly, as
    when it takes the norm of the whole array. So the first answers are computed both ways.
    """

    def __init__(self, name: str, function: GoalFunction) -> None:
        if not callable(function):
            raise ValueError(f"{name} must be the environment's function, not {function!r:.60}")
        self.name, self.function = name, function
        self._takes_batches, self._compared = True, 0

    def __call__(self, count: int, achieved: Any, desired: Any, info: dict[str, Any]) -> np.ndarray:
        """(count,) float64. Each array in the arguments has a row for each step."""
        arguments = achieved, desired, info
        answers = self._at_once(count, arguments) if self._takes_batches else None
        if answers is None or self._compared < TRIAL_ROWS:
            try:
                singly = self._singly(count, arguments)
            except Exception:
                if answers is None:
                    raise
                singly = answers  # It takes only batches.
            if answers is None or not np.allclose(answers, singly, rtol=1e-4, atol=1e-6):
                self._takes_batches, answers = False, singly
            if singly.min() < singly.max():  # Answers that are all alike can agree by luck.
                self._compared += count
        if not np.isfinite(answers).all():
            raise ValueError(f"{self.name} returned {answers[~np.isfinite(answers)][0]}")
        return answers

    def _at_once(self, count: int, arguments: tuple[Any, ...]) -> np.ndarray | None:
        try:
            answers = np.asarray(self.function(*map_parts(np.copy, arguments)), np.float64)
        except Exception:  # If the batch was not the cause, a single step will raise it again.
            return None
        return answers.reshape(count) if answers.size == count else None

    def _singly(self, count: int, arguments: tuple[Any, ...]) -> np.ndarray:
        copies = map_parts(np.copy, arguments)
        try:
            answers = [self.function(*map_parts(itemgetter(i), copies)) for i in range(count)]
        except KeyError as error:
            raise ValueError(
                f"{self.name} looked for {error}, and its `info` holds only the numbers that are "
                f"kept with each step: {list(arguments[2])}"
            ) from error
        if answers[0] is None or np.size(answers[0]) != 1:
            raise ValueError(f"{self.name} must return one number a step, not {answers[0]!r:.60}")
        return np.array(answers, np.float64).reshape(count)
