"""A search's result: the ranked table, and `best.yaml`."""

import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ....common.disk import write_file
from ....common.errors import writing
from ...checkpoints.run_folder import settings_text
from ...logs.console import Console, plain_table
from ...logs.spreadsheet import csv_bytes
from ...settings.schema import Settings
from .outcomes import Outcome
from .space import Point, words_of

BEST, RANKING = "best.yaml", "ranking.csv"
_SHOWN = 10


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
            f"{own.score:.5g}" if own.state == "finished" else own.state,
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
    mean = [f"{statistics.fmean(scores):.5g}"] if scores else []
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
