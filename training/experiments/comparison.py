"""The comparison of a sweep's runs: on the screen, and as JSON, CSV, LaTeX and figures."""

import dataclasses
import itertools
import math
import statistics
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from rich.table import Table

from ...common.disk import write_file
from ...common.errors import UsageError, writing
from ...common.nested import map_leaves
from ..checkpoints import run_folder
from ..evaluation.figures import draw_aggregate, draw_curves
from ..logs.console import Console, format_bytes, plain_table
from ..logs.spreadsheet import csv_bytes
from . import latex
from .aggregate import Aggregate, aggregate
from .estimates import Estimate, area, iqm, probability_of_improvement, verdict
from .groups import Group, Panel, arrange
from .results import read_results

MEASURES = ("final", "area")
_HEIGHT = {"better": "higher", "worse": "lower"}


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
    short_label: str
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
    """The final success rates, if all the group's runs have one. A domain's row has None."""
    rank: int = 1
    """The place in its table, by final score and then area. Ties share a rank."""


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
        panel.short_labels[label],
        base_label,
        [run.name for run in runs],
        [run.seed for run in runs],
        final,
        mean_height,
        None if target is None else _steps_to(target, group, domain),
        statistics.median(run.seconds for run in runs),
        statistics.median_high(run.memory_bytes for run in runs),
        steps,
        [iqm(returns) for returns in curves.T],
        success,
    )


def _measure(ours: np.ndarray, baseline: np.ndarray | None) -> Measure:
    if baseline is None:
        return Measure(ours.tolist(), iqm(ours), None, None)
    beats = probability_of_improvement(ours, baseline)
    return Measure(ours.tolist(), iqm(ours), beats, verdict(ours, baseline))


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


def compare(
    folder: Path,
    baseline: str | None,
    target: float | None,
    references: Path | None,
    console: Console,
) -> dict[str, Any]:
    results, left_out = read_results(folder)
    listed = "".join(f"\n  {name}: {reason}" for name, reason in left_out.items())
    if not results:
        raise UsageError(f"no run in {folder} has finished:{listed}")
    arranged = arrange(results, baseline)
    overall, notes = aggregate(arranged, references)
    rows = [row for panel in arranged for row in make_rows(panel, target)]
    panels = {title: list(found) for title, found in itertools.groupby(rows, lambda r: r.panel)}
    for title, panel in panels.items():
        console.say(f"\n{title}")
        console.table(_table(panel, target))
        for row in panel[1:]:
            console.say(_in_words(row))
    if overall is not None:
        _say_aggregate(overall, references, console)
    for note in notes:
        console.say(note)
    lacking = {x.title: next(iter(x.groups)) for x in arranged if x.lacks_baseline}
    for title, instead in lacking.items():
        console.say(f"\nWarning: {title} has no {baseline}, so its baseline is {instead}.")
    console.say(
        "\nFinal: the last evaluation. Area: the learning curve's mean height. Both are "
        "interquartile means, with 95% intervals.\nBeats: the chance that a run ends above one "
        "of the baseline's. Ranks follow the final score, and may be chance."
    )
    if min(len(row.seeds) for row in rows) < 4:
        console.say("With fewer than 4 seeds no difference can be shown. 10 is a good number.")
    if early := {run.name: run.stopped_at for run in results if run.stopped_at is not None}:
        console.say(
            f"{len(early)} of {len(results)} runs stopped early. Each one's last score is carried "
            "forward to its planned end."
        )
    if left_out:
        console.say(f"Left out, {len(left_out)} of {len(left_out) + len(results)} runs:{listed}")

    groups = [_plain(dataclasses.asdict(row)) for row in rows]
    report = {"target": target, "groups": groups, "left_out": left_out, "stopped_early": early}
    report["without_baseline"] = list(lacking)
    report["aggregate"] = _plain(dataclasses.asdict(overall)) if overall else None
    folder = run_folder.writable(folder, console.say)
    run_folder.write_json(folder / "comparison.json", report)
    with writing():
        write_file(folder / "comparison.csv", _csv(rows, left_out))
        write_file(folder / "comparison.tex", _latex(panels, overall))
        draw_curves(panels, folder / "comparison")
        for ending in ("png", "pdf"):  # An earlier comparison's would no longer be true.
            (folder / f"comparison_aggregate.{ending}").unlink(missing_ok=True)
        if overall is not None:
            stem = folder / "comparison_aggregate"
            draw_aggregate(overall.methods, overall.thresholds, rows, stem)
    more = ", and comparison_aggregate.png and .pdf," * (overall is not None)
    console.say(f"Wrote comparison.json, .csv, .tex, .png and .pdf{more} in {folder}")
    return report


def _say_aggregate(overall: Aggregate, references: Path | None, console: Console) -> None:
    table = plain_table("", "runs", "normalized final", "beats")
    for x in sorted(overall.methods, key=lambda method: -method.iqm.value):
        beats = _show(x.beats_baseline, ".0%") or "baseline"
        table.add_row(x.label, str(x.runs), _show(x.iqm, ".2f"), beats)
    console.say(f"\nOver all {len(overall.tasks)} tasks")
    console.table(table)
    ends = references or "the lowest and the highest that these methods scored on each task"
    console.say(f"The scores that count as 0 and 1 are {'in ' * bool(references)}{ends}.")


def _latex(panels: dict[str, list[Row]], overall: Aggregate | None) -> bytes:
    def cells(row: Row) -> list[str]:
        return [row.short_label, str(len(row.seeds)), _show(row.final.iqm), _show(row.area.iqm)]

    sections = {title: [*map(cells, rows)] for title, rows in panels.items()}
    tables = [latex.tabular(("", "Seeds", "Final return", "Area"), sections)]
    if overall is not None:
        rows = [
            [x.short_label, str(x.runs), _show(x.iqm, ".2f"), _show(x.beats_baseline, ".2f")]
            for x in overall.methods
        ]
        titles = "", "Runs", "Norm. IQM", "P(improv.)"
        tables.append(latex.tabular(titles, {f"All {len(overall.tasks)} tasks": rows}))
    return latex.document(*tables)


def _in_words(row: Row) -> str:
    end, way = (_HEIGHT.get(str(measure.verdict)) for measure in (row.final, row.area))
    if row.area.beats_baseline is None:
        ends = f"ends {end}" if end else "its end cannot be told apart"
        return f"{row.label} is not as long as {row.baseline}, so areas are not compared; {ends}."
    if end and way:
        joint = "and" if end == way else "but"
        return f"{row.label} ends {end} than {row.baseline}, {joint} is {way} on the way."
    if end:
        return f"{row.label} ends {end} than {row.baseline}; the areas cannot be told apart."
    if way:
        return (
            f"{row.label} is {way} than {row.baseline} on the way; the ends cannot be told apart."
        )
    return f"These seeds cannot tell {row.label} and {row.baseline} apart."


def _table(rows: list[Row], target: float | None) -> Table:
    reach = [] if target is None else [f"steps to {target:g}"]
    success = ["success"] if any(row.success for row in rows) else []
    titles = ("rank", "", "seeds", "final", "area", "beats", *success, *reach, "time", "RAM")
    table = plain_table(*titles)
    for row in sorted(rows, key=lambda row: row.rank):
        steps = "never" if row.steps_to_target is None else f"{row.steps_to_target:,}"
        table.add_row(
            str(row.rank), row.label, str(len(row.seeds)),
            _show(row.final.iqm), _show(row.area.iqm),
            _show(row.final.beats_baseline, ".0%") or "baseline",
            *([_show(row.success.iqm if row.success else None, ".0%")] if success else []),
            *([steps] if reach else []),
            f"{row.seconds:.1f} s", format_bytes(row.memory_bytes),
        )  # fmt: skip
    return table


def _show(estimate: Estimate | None, style: str = "") -> str:
    if estimate is None:
        return ""
    style = style or (".0f" if abs(estimate.value) >= 100 else ".3g")
    value, low, high = estimate
    return f"{value:{style}}" + ("" if low is None else f" [{low:{style}}, {high:{style}}]")


def _plain(value: Any) -> Any:
    """JSON would write an `Estimate` as a list with no names."""
    return map_leaves(
        lambda x: x._asdict() if isinstance(x, Estimate) else x,
        value,
        is_leaf=lambda x: isinstance(x, Estimate),
    )


def _csv(rows: list[Row], left_out: dict[str, str]) -> bytes:
    lines: list[dict[str, Any]] = []
    for row in rows:
        line = {"panel": row.panel, "group": row.label, "baseline": row.baseline}
        cells: dict[str, Any] = {"seeds": len(row.seeds)}
        for name in MEASURES:
            measure = getattr(row, name)
            for key, estimate in ((name, measure.iqm), (f"{name}_beats", measure.beats_baseline)):
                ends = (key, f"{key}_low", f"{key}_high")
                cells |= zip(ends, estimate or [None] * 3, strict=True)
            cells[f"{name}_verdict"] = measure.verdict
        for key in ("steps_to_target", "seconds", "memory_bytes", "rank"):
            cells[key] = getattr(row, key)
        lines.append({**line, **cells, "runs": " ".join(row.runs), "left_out": None})
        if any(other.success for other in rows):
            ends = ("success", "success_low", "success_high")
            lines[-1] |= zip(ends, row.success.iqm if row.success else [None] * 3, strict=True)
    lines += [{"runs": name, "left_out": reason} for name, reason in left_out.items()]
    return csv_bytes(lines)
