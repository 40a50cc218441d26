"""Methods compared over several tasks, as Agarwal et al. 2021 recommend."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...common.errors import UsageError
from ..settings.files import read_yaml
from .estimates import Estimate, aggregate_iqm, mean_probability_of_improvement, profile
from .groups import Group, Panel, names

Span = tuple[float, float]
"""The two scores of a task that count as 0 and as 1."""


@dataclass(frozen=True)
class Method:
    label: str
    short_label: str
    runs: int
    iqm: Estimate
    """Of its normalized final scores on all tasks."""
    beats_baseline: Estimate | None
    """The probability of improvement, averaged over the tasks. The baseline has None."""
    profile: list[Estimate]
    """The share of its runs that end above each threshold."""


@dataclass(frozen=True)
class Aggregate:
    tasks: dict[str, Span]
    thresholds: list[float]
    methods: list[Method]
    """The baseline comes first."""


def aggregate(panels: list[Panel], references: Path | None) -> tuple[Aggregate | None, list[str]]:
    """The methods that ran on every task that compares any, and a note on what is left out."""
    groups = defaultdict[str, list[Group]](list)
    for panel in panels:
        groups[panel.task] += panel.groups.values()
    tasks = {task: dict(zip(names(x), x, strict=True)) for task, x in groups.items() if len(x) > 1}
    everyone = dict.fromkeys(name for methods in tasks.values() for name in methods)
    common = [name for name in everyone if all(name in methods for methods in tasks.values())]
    if len(tasks) < 2 or len(common) < 2:
        why = "needs two tasks that all have two methods in common, by their labels"
        if references is not None:
            raise UsageError(f"references= is for an aggregate, which {why}")
        return None, [f"There is no aggregate, which {why}."] * (len(tasks) > 1)

    bases = {next(iter(panel.groups.values())) for panel in panels}
    votes = Counter(name for task in tasks.values() for name in common if task[name] in bases)
    common.insert(0, common.pop(common.index(max(common, key=votes.__getitem__))))
    spans = {task: _span([methods[name] for name in common]) for task, methods in tasks.items()}
    if references is not None:
        spans = _read_references(references, spans)
    scores = {name: [_normalized(tasks[t][name], spans[t]) for t in tasks] for name in common}
    pooled = np.concatenate([[0, 1], *(x for each in scores.values() for x in each)])
    thresholds = np.linspace(pooled.min(), pooled.max(), 101)
    methods = [
        Method(
            *name,
            sum(map(len, ours)),
            aggregate_iqm(ours),
            None if name == common[0] else mean_probability_of_improvement(ours, scores[common[0]]),
            profile(ours, thresholds),
        )
        for name, ours in scores.items()
    ]
    absent = [f"{x.label}, which did not run on every task" for x in everyone if x not in common]
    absent += [f"{task}, which has one method" for task in groups if task not in tasks]
    notes = [f"The aggregate leaves out {words}." for words in absent]
    return Aggregate(spans, thresholds.tolist(), methods), notes


def _span(groups: list[Group]) -> Span:
    """The lowest and the highest score in any evaluation of these groups."""
    scores = np.concatenate([run.curves[""] for group in groups for run in group.runs])
    return float(scores.min()), float(scores.max())


def _normalized(group: Group, span: Span) -> np.ndarray:
    """Where every evaluation has scored the same, each run has reached the highest score."""
    (low, high), finals = span, np.array([run.curves[""][-1] for run in group.runs])
    return (finals - low) / (high - low) if high > low else np.ones(len(finals))


def _read_references(path: Path, tasks: Collection[str]) -> dict[str, Span]:
    given, spans = read_yaml(path), {}
    for task in tasks:
        match given.get(task):
            case [int() | float() as low, int() | float() as high] if 0 < high - low < math.inf:
                spans[task] = float(low), float(high)
            case _:
                raise UsageError(
                    f'references={path} needs a line "{task}": [LOW, HIGH], with LOW below HIGH'
                )
    return spans
