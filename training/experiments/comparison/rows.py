"""A comparison's figures: one row for each group, and one more for each of its domains."""

import math
import statistics
from dataclasses import dataclass, replace

import numpy as np

from .estimates import Estimate, area, chance_to_beat, middle, verdict
from .groups import Group, Panel

MEASURES = ("final", "area")


@dataclass(frozen=True)
class Measure:
    by_seed: list[float]
    iqm: Estimate
    beats_baseline: Estimate | None
    verdict: str | None
    """Against the baseline: better, worse, unclear or unequal lengths. The baseline has None."""


@dataclass(frozen=True)
class Row:
    panel: str
    label: str
    baseline: str
    runs: list[str]
    seeds: list[int]
    final: Measure
    area: Measure
    steps_to_target: int | None
    """When the median run first reached the target. None if it never did, or there is none."""
    seconds: float
    memory_bytes: int
    steps: list[int]
    curve: list[Estimate]
    success: Measure | None
    """Of the final success rates, if all its runs have one. A domain's row has None."""
    rank: int = 1
    """In its table, by the final score and then the area. Equals share one."""


def make_rows(panel: Panel, target: float | None) -> list[Row]:
    base = next(iter(panel.groups.values()))
    rows = []
    for domain in base.runs[0].curves:
        table = [_row(panel, label, domain, target) for label in panel.groups]
        scores = [(row.final.iqm.value, row.area.iqm.value) for row in table]
        ranks = (1 + sum(other > own for other in scores) for own in scores)
        rows += [replace(row, rank=rank) for row, rank in zip(table, ranks, strict=True)]
    return rows


def _row(panel: Panel, label: str, domain: str, target: float | None) -> Row:
    (base_label, base), group = next(iter(panel.groups.items())), panel.groups[label]
    runs = group.runs
    ours, theirs = (_measures(x, domain, _shared_steps(panel, x)) for x in (group, base))
    final, mean_height = (
        _measure(x, None if group is base else y) for x, y in zip(ours, theirs, strict=True)
    )
    success = None
    if not domain and (rates := _success_rates(group)) is not None:
        success = _measure(rates, None if group is base else _success_rates(base))
    if runs[0].steps[-1] != base.runs[0].steps[-1]:
        mean_height = replace(mean_height, beats_baseline=None, verdict="unequal lengths")
    steps = _shared_steps(panel, group)
    curves = np.array([run.curves[domain][np.isin(run.steps, steps)] for run in runs])
    return Row(
        f"{panel.title}, on {domain}" if domain else panel.title,
        label,
        base_label,
        [run.name for run in runs],
        [run.seed for run in runs],
        final,
        mean_height,
        None if target is None else _steps_to(target, group, domain),
        statistics.median(run.seconds for run in runs),
        statistics.median_high(run.memory_bytes for run in runs),
        steps,
        [middle(returns) for returns in curves.T],
        success,
    )


def _measure(ours: np.ndarray, baseline: np.ndarray | None) -> Measure:
    if baseline is None:
        return Measure(ours.tolist(), middle(ours), None, None)
    beats = chance_to_beat(ours, baseline)
    return Measure(ours.tolist(), middle(ours), beats, verdict(ours, baseline))


def _success_rates(group: Group) -> np.ndarray | None:
    rates = [run.success for run in group.runs]
    return None if None in rates else np.array(rates)


def _shared_steps(panel: Panel, group: Group) -> list[int]:
    """The steps at which all of the panel's runs of that length were evaluated."""
    every = (run.steps.tolist() for other in panel.groups.values() for run in other.runs)
    alike = [set(steps) for steps in every if steps[-1] == group.runs[0].steps[-1]]
    return sorted(set.intersection(*alike))


def _measures(group: Group, domain: str, steps: list[int]) -> np.ndarray:
    """(2, runs): the final scores, and the areas."""
    curves = (run.curves[domain][np.isin(run.steps, steps)] for run in group.runs)
    return np.array([(returns[-1], area(np.array(steps), returns)) for returns in curves]).T


def _steps_to(target: float, group: Group, domain: str) -> int | None:
    reached = (run.steps[run.curves[domain] >= target] for run in group.runs)
    median = statistics.median_high(steps[0] if len(steps) else math.inf for steps in reached)
    return None if median == math.inf else int(median)
