"""What a search may vary: Hydra's ranges as Optuna's distributions."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from hydra.core.override_parser.types import IntervalSweep, RangeSweep
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from ....common.errors import UsageError
from ...settings.overrides import parse
from ...settings.request import key_of
from ...settings.schema import Settings
from ..sweeps.grid import alternatives, is_interval

Space = dict[str, BaseDistribution]
"""By key as it was typed. The choices of a categorical one are text, also as typed."""
Point = dict[str, Any]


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
    """What most often decides whether this agent learns, apart from the `fixed` keys."""
    agent, steps = settings.agent, settings.steps
    ranges = {
        "agent.lr": "tag(log,interval(1e-4,1e-2))",
        "agent.gamma": "choice(0.9,0.95,0.98,0.99,0.995)",
        "n_step": "choice(1,3,5)",
        "batch_size": "choice(32,64,128)",
    }
    if agent["target_every"]:
        ranges["agent.target_every"] = "tag(log,int(interval(20,1000)))"
    else:
        ranges["agent.tau"] = "tag(log,interval(0.002,0.05))"
    if "sigma" in agent:
        ranges["agent.sigma"] = "tag(log,interval(0.05,0.5))"
    if "temperature" in agent:
        ranges["agent.temperature"] = "tag(log,interval(0.01,1))"
    if "epsilon" in agent and not agent.get("noisy"):
        ranges["agent.epsilon_steps"] = f"int(interval({steps // 20 + 1},{steps // 2 + 2}))"
        ranges["agent.epsilon_final"] = "tag(log,interval(0.01,0.2))"
    return [f"{key}={values}" for key, values in ranges.items() if key not in fixed]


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
    """With no more digits than anyone would type: to about a thousandth of each range."""
    found = dict(point)
    for key, values in space.items():
        if isinstance(values, FloatDistribution):
            span = min(values.high - values.low, point[key] if values.log else math.inf)
            value = round(point[key], 3 - math.floor(math.log10(span)))
            found[key] = min(max(value, values.low), values.high)
    return found


def words_of(point: Point) -> list[str]:
    return [f"{key}={value}" for key, value in point.items()]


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
