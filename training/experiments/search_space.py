"""The search space, and Optuna's sampling and pruning of trials.

Each decision is made in a new study, which is told the outcomes so far. So processes and nodes
share no database, and a search that was stopped goes on as it would have.
"""

import math
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import optuna
from hydra.core.override_parser.types import IntervalSweep, RangeSweep
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState, create_trial

from ...common.errors import UsageError
from ..evaluation.validation import Evaluation
from ..settings.overrides import key_of, parse
from ..settings.schema import Settings, flatten
from .grid import alternatives, is_interval
from .ranking import Outcome, Point, read_outcome

Space = dict[str, BaseDistribution]
"""Each key's distribution. Keys and categorical choices are text, as they were typed."""
DEFAULT_RANGES = {
    "agent.lr": "tag(log,interval(1e-4,1e-2))",
    "agent.gamma": "choice(0.9,0.95,0.98,0.99,0.995)",
    "n_step": "choice(1,3,5)",
    "batch_size": "choice(32,64,128)",
    "agent.target_every": "tag(log,int(interval(20,1000)))",
    "agent.tau": "tag(log,interval(0.002,0.05))",
    "agent.sigma": "tag(log,interval(0.05,0.5))",
    "agent.temperature": "tag(log,interval(0.01,1))",
    "agent.epsilon_steps": "int(interval({early},{half}))",
    "agent.epsilon_final": "tag(log,interval(0.01,0.2))",
}
"""The hyperparameters that most often decide whether an agent learns."""
RANDOM_TRIALS = 8
_TRIALS_BEFORE_PRUNING = 4

optuna.logging.set_verbosity(optuna.logging.WARNING)


def is_range(word: str) -> bool:
    return is_interval(word) or len(alternatives(word)) > 1


def read_space(words: Sequence[str]) -> Space:
    for key in map(key_of, words):
        if key == "seed":
            raise UsageError("a search chooses its seeds. Give one seed= to start from, or none")
        if key in ("choices.env", "env.id") or key.startswith(("eval.", "search.")):
            name = key.removeprefix("choices.")
            raise UsageError(f"a search cannot vary {name}: its trials must be scored alike")
    return {word.partition("=")[0]: _distribution(word) for word in words}


def default_ranges(settings: Settings, fixed: Collection[str]) -> list[str]:
    """The default ranges of the keys that this agent uses, apart from the `fixed` keys."""
    agent, steps = settings.agent, settings.steps
    unused = {*fixed, "agent.tau" if agent["target_every"] else "agent.target_every"}
    unused |= {"agent.epsilon_steps", "agent.epsilon_final"} if agent.get("noisy") else set()
    known = dict(flatten(settings.model_dump())).keys() - unused
    return [
        f"{key}={values.format(early=steps // 20 + 1, half=steps // 2 + 2)}"
        for key, values in DEFAULT_RANGES.items()
        if key in known
    ]


def first_point(space: Space) -> Point:
    return {key: _landmarks(values)[0] for key, values in space.items()}


def corners(space: Space) -> Iterator[Point]:
    """Each choice and each end of a range, with the other keys at their first values."""
    yield (first := first_point(space))
    for key, values in space.items():
        yield from (first | {key: value} for value in _landmarks(values)[1:])


def with_whole_numbers(space: Space, compose: Callable[[Point], object]) -> Space:
    """Hydra reads `interval(32,256)` as real numbers. A key that refuses those gets whole ones."""
    found, first = dict(space), first_point(space)
    for key, values in space.items():
        if isinstance(values, FloatDistribution) and values.low % 1 == values.high % 1 == 0:
            try:
                compose(first | {key: values.low + 0.5})
            except UsageError:
                found[key] = IntDistribution(int(values.low), int(values.high), values.log)
    return found


def rounded(space: Space, point: Point) -> Point:
    """Round a point to about a thousandth of each range."""
    found = dict(point)
    for key, values in space.items():
        if isinstance(values, FloatDistribution):
            span = min(values.high - values.low, point[key] if values.log else math.inf)
            value = round(point[key], 3 - math.floor(math.log10(span)))
            found[key] = min(max(value, values.low), values.high)
    return found


def _landmarks(values: Any) -> list[Any]:
    is_categorical = isinstance(values, CategoricalDistribution)
    return list(values.choices) if is_categorical else [values.low, values.high]


def _distribution(word: str) -> BaseDistribution:
    sweep: Any = parse(word)._value if "(" in word else None
    tags: set[str] = getattr(sweep, "tags", set())
    whole = isinstance(sweep, RangeSweep) and isinstance(sweep.range(), range)
    if unknown := tags - ({"log"} if whole or is_interval(word) else set()):
        raise UsageError(
            f"{word}: the tag {min(unknown)} has no meaning here. The only one is log, for an "
            "interval or a range of whole numbers"
        )
    log = "log" in tags
    try:
        if isinstance(sweep, IntervalSweep):
            low, high = sweep.start or 0, sweep.end or 0
            if not -math.inf < low < high < math.inf:
                raise ValueError("write the lower end first, and both as finite numbers")
            if log and low <= 0:
                raise ValueError("a logarithmic scale needs ends above 0")
            if isinstance(sweep.start, int):
                return IntDistribution(int(low), int(high), log)
            return FloatDistribution(low, high, log)
        if whole:
            low, high = sorted((sweep.range()[0], sweep.range()[-1]))
            return IntDistribution(low, high, log, abs(sweep.step))
    except ValueError as error:
        raise UsageError(f"{word}: {error}") from error
    choices = dict.fromkeys(one.partition("=")[2] for one in alternatives(word))
    return CategoricalDistribution(list(choices))


def propose(space: Space, past: Iterable[tuple[Point, Outcome]], seed: int) -> Point:
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=RANDOM_TRIALS, seed=seed, multivariate=True, constant_liar=True
        )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.add_trials(_as_trial(outcome, space, point) for point, outcome in past)
    return rounded(space, study.ask(space).params)


@dataclass
class Pruner:
    """A trial's callback. It stops one whose best score is below the finished trials' median."""

    trials: Path
    steps: int
    finished: dict[Path, FrozenTrial] = field(default_factory=dict)

    def __call__(self, evaluation: Evaluation) -> bool:
        if evaluation.step >= self.steps:
            return False
        for folder in set(self.trials.iterdir()) - self.finished.keys():
            if folder.is_dir() and (outcome := read_outcome(folder)).state == "finished":
                self.finished[folder] = _as_trial(outcome, {}, {})
        pruner = optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING, self.steps // 3)
        study = optuna.create_study(direction="maximize", pruner=pruner)
        study.add_trials(self.finished.values())
        (trial := study.ask()).report(evaluation.best, evaluation.step)
        return trial.should_prune()


def _as_trial(outcome: Outcome, space: Space, point: Point) -> FrozenTrial:
    # The sampler would ignore a failure, and try its like again. It ranks this below all others.
    states = {"finished": TrialState.COMPLETE, "unfinished": TrialState.RUNNING}
    return create_trial(
        state=states.get(outcome.state, TrialState.PRUNED),
        value=outcome.score if outcome.state == "finished" else None,
        params=point,
        distributions=space,
        intermediate_values=outcome.curve,
    )
