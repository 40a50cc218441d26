"""How far a run has come, what it has scored, and where its time went."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

from ...common.checks import real, whole
from ...common.state import State


@dataclass
class Progress:
    step: int = 0
    updates: int = 0
    preloaded: int = 0
    """Transitions from `load_buffer`, which count towards the warm-up."""
    logged_at: int = 0
    diagnosed_at: int = 0
    eval_steps: list[int] = field(default_factory=list)
    eval_curve: list[float] = field(default_factory=list)
    """The mean return at each of `eval_steps`."""
    eval_failed: list[int] = field(default_factory=list)
    """In how many episodes of each evaluation a step of the environment failed."""
    eval_lengths: list[int] = field(default_factory=list)
    """The steps that each evaluation took, apart from any that only the run's end called for."""
    domain_curves: dict[str, list[float]] = field(default_factory=dict)
    eval_returns: list[float] = field(default_factory=list)
    """Of each episode of the last evaluation."""
    eval_repeats: bool = False
    """Whether those were all the same episode, in each domain."""
    eval_success: float | None = None
    """The last evaluation's success rate, if the environment reports `is_success`."""
    used_torch: bool = False
    """Whether any update has run on the torch engine, in this process or an earlier one."""
    fallback: str | None = None
    """Why the run has left the fused engine, if it has."""
    seconds: dict[str, float] = field(
        default_factory=lambda: {"train": 0.0, "eval": 0.0, "checkpoint": 0.0}
    )
    earlier_seconds: float = 0.0
    """The whole time before the run was resumed."""

    def __post_init__(self) -> None:
        self._opened = time.perf_counter()

    @property
    def total_seconds(self) -> float:
        return self.earlier_seconds + time.perf_counter() - self._opened

    @property
    def evaluated_at(self) -> int:
        return self.eval_steps[-1] if self.eval_steps else 0

    @property
    def score(self) -> float | None:
        """The mean return of the present policy, if it has been evaluated."""
        return self.eval_curve[-1] if self.eval_steps[-1:] == [self.step] else None

    def is_due(self, last: int, every: int, done: bool = False) -> bool:
        """Whether a multiple of `every`, or the run's end, has come since the step `last`."""
        return self.step > last and (done or (every > 0 and self.step // every > last // every))

    @contextlib.contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[activity] += time.perf_counter() - start

    def state(self) -> State:
        return asdict(self) | {"earlier_seconds": self.total_seconds}

    def restore(self, state: State) -> None:
        for name in ("step", "updates", "preloaded", "logged_at", "diagnosed_at"):
            setattr(self, name, whole(name, state[name], 0))
        self.eval_steps = [whole("a step", step) for step in state["eval_steps"]]
        self.eval_curve = [*map(float, state["eval_curve"])]
        self.eval_failed = [whole("a count", count, 0) for count in state["eval_failed"]]
        self.eval_lengths = [whole("a length", steps, 0) for steps in state["eval_lengths"]]
        self.earlier_seconds = real("earlier_seconds", state["earlier_seconds"], 0)
        self.domain_curves = {k: [*map(float, x)] for k, x in state["domain_curves"].items()}
        self.eval_returns = [*map(float, state["eval_returns"])]
        self.eval_repeats, success = bool(state["eval_repeats"]), state["eval_success"]
        self.eval_success = None if success is None else real("eval_success", success, 0, 1)
        self.used_torch, self.fallback = bool(state["used_torch"]), state["fallback"]
        self.seconds = {name: real(name, state["seconds"][name], 0) for name in self.seconds}
