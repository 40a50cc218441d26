"""An environment's exceptions and non-finite values: which end an episode, and which the run."""

from collections.abc import Callable
from typing import Any, TypeVar

from ...common.checks import whole
from ...common.errors import RunError, UsageError
from ...common.state import State

T = TypeVar("T")
MAX_IN_A_ROW = 100
"""An environment that fails so often without one sound step is broken, whatever the limit."""


def attempt(function: Callable[..., T], *args: Any) -> T | Exception:
    """The function's result, or else the exception that it raised."""
    try:
        return function(*args)
    except Exception as error:
        return error


class Failures:
    """Counts a run's or an evaluation's failures against `limit`, the value of `key`."""

    def __init__(self, limit: int, key: str = "env.max_failures") -> None:
        self.limit, self._key, self.count = limit, key, 0
        self.in_a_row = 0
        self.excused = 0
        """How many more are tolerated whatever the limit, until a resumed run has taken a step."""
        self.seeds: list[int] = []
        """The seeds of the evaluation episodes that failed, which count only once."""
        self.warnings: list[str] = []
        """What the user has yet to be told."""

    def tolerate(self, error: Exception) -> None:
        """Count a failure that only ends its episode. One too many is raised."""
        if isinstance(error, UsageError):
            raise error
        if self.excused:
            self.excused -= 1
        elif self.count >= self.limit or self.in_a_row >= MAX_IN_A_ROW:
            advice = f"With {self._key} above {self.count}, such a failure only ends its episode"
            if self.count < self.limit:
                advice = f"The environment has failed {self.in_a_row + 1} times in a row"
            if isinstance(error, RunError):
                raise RunError(f"{str(error).rstrip('.')}. {advice}") from error
            error.add_note(f"{advice}.")
            raise error
        self.count, self.in_a_row = self.count + 1, self.in_a_row + 1
        cause = str(error) if isinstance(error, RunError) else f"{type(error).__name__}: {error}"
        self.warnings.append(f"an episode was cut short by a failure: {cause:.300}")

    def state(self) -> State:
        return {"count": self.count, "seeds": self.seeds}

    def restore(self, state: State) -> None:
        self.count = whole("count", state["count"], 0)
        self.seeds = [whole("a seed", seed, 0) for seed in state["seeds"]]
