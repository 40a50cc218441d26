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


def middle(values: np.ndarray) -> Estimate:
    """The interquartile mean of one value from each run."""
    return _estimate(interquartile_mean, values)


def chance_to_beat(ours: np.ndarray, theirs: np.ndarray) -> Estimate:
    """The probability that one of our runs scores above one of theirs. A tie counts half."""
    return _estimate(_share_of_wins, ours, theirs)


def verdict(ours: np.ndarray, theirs: np.ndarray) -> str:
    """`better`, `worse` or `unclear`.

    The interval alone would be sure of anything from two seeds, so a rank test must agree.
    """
    chance = chance_to_beat(ours, theirs)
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
    value = float(statistic(*samples))
    if min(map(len, samples)) < 2:
        return Estimate(value, None, None)
    low, high = scipy.stats.bootstrap(
        samples, statistic, n_resamples=_RESAMPLES, confidence_level=_LEVEL,
        method="percentile", rng=np.random.default_rng(0),
    ).confidence_interval  # fmt: skip
    return Estimate(value, float(low), float(high))
