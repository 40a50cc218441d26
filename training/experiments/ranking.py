"""How a search's runs ended, as their folders record it, and the ranking and `best.yaml`."""

import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ...common.disk import write_file
from ...common.errors import writing
from ..checkpoints import run_folder
from ..logs.console import Console, format_score, plain_table
from ..logs.spreadsheet import csv_bytes
from ..settings.files import settings_text
from ..settings.schema import Settings
from .estimates import area

BEST, RANKING = "best.yaml", "ranking.csv"
_SHOWN = 10
Point = dict[str, Any]
"""A trial's values, by key as it was typed."""


@dataclass(frozen=True)
class Outcome:
    state: Literal["finished", "pruned", "diverged", "failed", "unfinished"]
    curve: dict[int, float] = field(default_factory=dict)
    """Each evaluation's score, by step."""
    score: float = -np.inf
    """The last of them."""
    area: float = -np.inf
    reason: str = ""


def read_outcome(folder: Path, stop_at: float | None = None) -> Outcome:
    """Runs that reach `stop_at` score alike, and the one that was quickest has the largest area."""
    if not run_folder.finished_steps(folder):
        if (reason := run_folder.read_failure(folder)) is None:
            return Outcome("unfinished")
        diverged = (folder / run_folder.DIVERGED).exists()
        return Outcome("diverged" if diverged else "failed", reason=reason)
    summary = run_folder.read_summary(folder)
    steps, scores = summary["eval_steps"], summary["eval_curve"]
    if stop_at is not None:
        scores = [min(score, stop_at) for score in scores]
    end = max(summary["planned_steps"], steps[-1])
    return Outcome(
        "pruned" if summary["stopped_by"] == "callback" else "finished",
        dict(zip(steps, scores, strict=True)),
        scores[-1],
        area(np.array([*steps, end]), np.array([*scores, scores[-1]])),
    )


@dataclass
class Entry:
    number: int
    point: Point
    outcome: Outcome
    reruns: list[Outcome] = field(default_factory=list)
    """A finalist's runs on fresh seeds."""

    @property
    def fresh_scores(self) -> list[float]:
        return [run.score for run in self.reruns if run.state == "finished"]

    def standing(self) -> tuple[float, ...]:
        """Higher is better. Fresh seeds count first, and the area settles ties."""
        finished, own = [run for run in self.reruns if run.state == "finished"], self.outcome
        return (
            -sum(run.state == "diverged" for run in self.reruns) if finished else -float("inf"),
            statistics.fmean([run.score for run in finished] or [0]),
            statistics.fmean([run.area for run in finished] or [0]),
            own.state == "finished",
            max(own.curve, default=0) if own.state == "pruned" else 0,
            own.score,
            own.area,
        )


def words_of(point: Point) -> list[str]:
    return [f"{key}={value}" for key, value in point.items()]


def ranked(entries: list[Entry]) -> list[Entry]:
    return sorted(entries, key=Entry.standing, reverse=True)


@writing()
def write_ranking(folder: Path, entries: list[Entry], console: Console) -> None:
    write_file(folder / RANKING, csv_bytes([_line(*x) for x in enumerate(entries, 1)]))
    table = plain_table("rank", "trial", "fresh seeds", "score", *entries[0].point)
    for rank, entry in enumerate(entries[:_SHOWN], 1):
        own = entry.outcome
        table.add_row(
            str(rank), str(entry.number), _fresh(entry),
            format_score(own.score) if own.state == "finished" else own.state,
            *map(str, entry.point.values()),
        )  # fmt: skip
    console.say("")
    console.table(table)


@writing()
def write_best(folder: Path, winner: Entry, settings: Settings) -> None:
    heading = (
        f"The search's winner, trial {winner.number}, scored {_fresh(winner)} on fresh seeds.",
        " ".join(" ".join(words_of(winner.point)).split()),
    )
    text = "".join(f"# {line}\n" for line in heading) + settings_text(settings)
    write_file(folder / BEST, text.encode())


def _fresh(entry: Entry) -> str:
    scores, lost = entry.fresh_scores, len(entry.reruns) - len(entry.fresh_scores)
    mean = [format_score(statistics.fmean(scores))] if scores else []
    spread = [f"± {statistics.stdev(scores):.3g}"] if len(scores) > 1 else []
    return " ".join([*mean, *spread, *([f"({lost} failed)"] if lost else [])])


def _line(rank: int, entry: Entry) -> dict[str, Any]:
    own, scores = entry.outcome, entry.fresh_scores
    return {
        "rank": rank,
        "trial": entry.number,
        "state": own.state,
        "fresh_mean": statistics.fmean(scores) if scores else None,
        "fresh_std": statistics.stdev(scores) if len(scores) > 1 else None,
        "fresh_seeds": len(scores),
        "score": own.score if own.curve else None,
        "area": own.area if own.state == "finished" else None,
        "steps": max(own.curve, default=None),
        **{key.lstrip("+"): _as_number(value) for key, value in entry.point.items()},
        "failure": own.reason,
    }


def _as_number(value: Any) -> Any:
    """A choice is held as text."""
    try:
        return int(value) if str(value).isdecimal() else float(value)
    except ValueError:
        return value
