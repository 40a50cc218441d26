"""Five trials for each memory, on seeds that are never reported."""

import functools

from conditions import CONDITIONS, Options
from runs import outcomes

FIRST_SEED = 100
RATES = (0.003, 0.001, 0.01)
_EXPONENTS = [{"alpha": 0.6, "beta": 0.4}, {"alpha": 1, "beta": 0.4}, {"alpha": 1, "beta": 0}]
_CHANCES = [{"positive": chance} for chance in (0.7, 0.9, 0.99)]
FIRST_ROUND: dict[str, list[Options]] = {
    "vanilla": [{"lr": 0.0003}, {"lr": 0.003}, {"lr": 0.03}],  # It has nothing else to tune.
    "per-max": _EXPONENTS,
    "per-error": _EXPONENTS,
    "forgetting": _CHANCES,
}
UNTUNED = {memory: trials[0] for memory, trials in FIRST_ROUND.items()} | {"vanilla": {}}
"""The first trial of each memory has its preset's options."""


@functools.cache
def tuned(condition: str, memory: str) -> Options:
    """The memory's own options at the first of `RATES`, and then the rate for the best of them."""
    if memory == "corrected":
        return tuned(condition, "forgetting")
    if (source := CONDITIONS[condition].tuned_on) is None:
        return {"lr": RATES[0], **UNTUNED[memory]}
    seeds = range(FIRST_SEED, FIRST_SEED + CONDITIONS[source].tuning_seeds)

    def area(options: Options) -> float:
        return outcomes(source, memory, options, seeds)["area"].mean()

    best = max(({"lr": RATES[0], **options} for options in FIRST_ROUND[memory]), key=area)
    return max([best, *(best | {"lr": lr} for lr in RATES)], key=area)
