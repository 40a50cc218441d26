"""Statistics for few, noisy runs, after Agarwal et al. 2021."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.stats

_RESAMPLES = 5000
_LEVEL = 0.95


class Estimate(NamedTuple):
    """A value and its 95% bootstrap interval, which a single run does not have."""

    value: float
    low: float | None
    high: float | None


def interquartile_mean(values: np.ndarray, axis: int = -1) -> Any:
    return scipy.stats.trim_mean(values, 0.25, axis)


def iqm(values: np.ndarray) -> Estimate:
    """The interquartile mean of one value from each run."""
    return _estimate(interquartile_mean, values)


def probability_of_improvement(ours: np.ndarray, theirs: np.ndarray) -> Estimate:
    """The probability that one of our runs scores above one of theirs. A tie counts half."""
    return _estimate(_share_of_wins, ours, theirs)


def aggregate_iqm(tasks: list[np.ndarray]) -> Estimate:
    """The interquartile mean of all tasks' runs. Each task weighs the same, whatever its runs."""
    weights = np.concatenate([np.full(len(runs), 1 / len(runs) / len(tasks)) for runs in tasks])
    cut = len(weights) // 4 / len(weights)  # In whole runs, as `interquartile_mean` cuts.

    def statistic(*tasks: np.ndarray, axis: int = -1) -> Any:
        pooled = np.concatenate(tasks, axis)
        ends = np.cumsum(weights[np.argsort(pooled)], axis).clip(cut, 1 - cut)
        return np.average(np.sort(pooled), axis, np.diff(ends, prepend=cut))

    return _estimate(statistic, *tasks)


def mean_probability_of_improvement(ours: list[np.ndarray], theirs: list[np.ndarray]) -> Estimate:
    """The probability of improvement: `probability_of_improvement`, averaged over the tasks."""

    def statistic(*both: np.ndarray, axis: int = -1) -> Any:
        return np.mean([*map(_share_of_wins, both[: len(ours)], both[len(ours) :])], 0)

    return _estimate(statistic, *ours, *theirs)


def profile(tasks: list[np.ndarray], thresholds: np.ndarray) -> list[Estimate]:
    """The performance profile: the share of runs above each threshold, averaged over the tasks."""

    def statistic(*tasks: np.ndarray, axis: int = -1) -> Any:
        return sum(np.less.outer(thresholds, runs).mean(axis) for runs in tasks) / len(tasks)

    return _estimates(statistic, *tasks)


def verdict(ours: np.ndarray, theirs: np.ndarray) -> str:
    """`better`, `worse` or `unclear`.

    The interval alone would be sure of anything from two seeds, so a rank test must agree.
    """
    chance = probability_of_improvement(ours, theirs)
    if chance.low is None or chance.high is None or chance.low <= 0.5 <= chance.high:
        return "unclear"
    if (
        min(len(ours), len(theirs)) < 4
        or scipy.stats.mannwhitneyu(ours, theirs).pvalue > 1 - _LEVEL
    ):
        return "unclear"
    return "better" if chance.value > 0.5 else "worse"


def area(steps: np.ndarray, returns: np.ndarray) -> float:
    """The mean height of a learning curve. Each evaluation stands for the steps before it."""
    return float(np.average(returns, weights=np.diff(steps, prepend=0)))


def _share_of_wins(ours: np.ndarray, theirs: np.ndarray, axis: int = -1) -> Any:
    ranks = scipy.stats.rankdata(np.concatenate([ours, theirs], axis), axis=axis)
    n, m = ours.shape[-1], theirs.shape[-1]
    return (ranks[..., :n].sum(axis) - n * (n + 1) / 2) / (n * m)


def _estimate(statistic: Callable[..., Any], *samples: np.ndarray) -> Estimate:
    return _estimates(statistic, *samples)[0]


def _estimates(statistic: Callable[..., Any], *samples: np.ndarray) -> list[Estimate]:
    """Each sample is resampled on its own: with one for each task, a stratified bootstrap."""
    values = np.ravel(statistic(*samples)).tolist()
    if min(map(len, samples)) < 2:
        return [Estimate(value, None, None) for value in values]
    low, high = scipy.stats.bootstrap(
        samples, statistic, n_resamples=_RESAMPLES, confidence_level=_LEVEL,
        method="percentile", rng=np.random.default_rng(0),
    ).confidence_interval  # fmt: skip
    return [*map(Estimate, values, np.ravel(low).tolist(), np.ravel(high).tolist())]
