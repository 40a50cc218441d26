"""Single runs, each made once. Their results stay in runs.csv: delete rows to run them again."""

import csv
import functools
import statistics
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from conditions import CONDITIONS, KEYS, MEMORIES, Options

from relive.memory import Memory
from relive.training import train

RESULTS = Path(__file__).with_name("runs.csv")
QUIET = {"checkpoint.every": 0, "log.every": 10_000, "log.diagnostics_every": 0}


class Outcome(NamedTuple):
    area: float
    """The mean of the evaluations."""
    final: float
    untried: float
    """The share of all samples that had never been replayed before."""


def outcomes(condition: str, memory: str, options: Options, seeds: Iterable[int]) -> np.ndarray:
    """A record for each seed, with the fields of `Outcome`."""
    known, found = _known(), []
    for seed in seeds:
        key = condition, memory, spell(options), str(seed)
        if key not in known:
            cells = [f"{x:.4g}" for x in _run(condition, memory, options, seed)]
            known[key] = Outcome(*map(float, cells))
            with RESULTS.open("a") as file:
                print(*key, *cells, sep=",", file=file)
        found.append(known[key])
    return np.array(found, [(name, float) for name in Outcome._fields])


def spell(options: Options) -> str:
    return " ".join(f"{name}={options[name]:g}" for name in KEYS if name in options)


@functools.cache
def _known() -> dict[tuple[str, ...], Outcome]:
    if not RESULTS.exists():
        RESULTS.write_text(f"condition,memory,options,seed,{','.join(Outcome._fields)}\n")
    _, *rows = csv.reader(RESULTS.read_text().splitlines())
    return {tuple(row[:4]): Outcome(*map(float, row[4:])) for row in rows}


def _run(condition: str, memory: str, options: Options, seed: int) -> Outcome:
    _, env, settings, *_ = CONDITIONS[condition]
    tuned, scores = {KEYS[name]: value for name, value in options.items()}, []
    with tempfile.TemporaryDirectory() as folder:
        settings = settings | MEMORIES[memory] | tuned | QUIET | {"seed": seed, "out": folder}
        train(env, settings, callback=lambda seen: scores.append(seen.score), quiet=True)
        return Outcome(statistics.fmean(scores), scores[-1], _untried_share(Memory.load(folder)))


def _untried_share(memory: Memory) -> float:
    """Each transition that was ever replayed had exactly one first time."""
    totals = memory.state()["table"]["totals"]
    tried = totals["forgotten"] - totals["unseen"] + np.count_nonzero(memory.table.replays)
    return tried / totals["replayed"]
