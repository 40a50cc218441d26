"""What the benchmarks share. Each prints Markdown tables, which docs/benchmarks.md quotes."""

import contextlib
import io
import json
import os
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent


def use_one_core() -> None:
    """This process and its children, before any library has started threads."""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def microseconds(
    work: Mapping[str, Callable[[], object]], seconds: float = 0.05, rounds: int = 21
) -> dict[str, float]:
    """The median time of a call to each. They take turns, so a machine's moods hit all alike."""
    times: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(rounds):
        for name, call in work.items():
            call()
            calls, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < seconds:
                for _ in range(10):
                    call()
                calls += 10
            times[name].append(elapsed / calls * 1e6)
    return {name: statistics.median(found) for name, found in times.items()}


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in [header, ["---"] * len(header)]:
        print("|", " | ".join(row), "|")
    for cells in rows:
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    print()


def run_command(name: str, *arguments: str) -> None:
    """Relive's train or evaluate command, in this process and silently."""
    from relive.training.cli.main import main

    with contextlib.redirect_stdout(io.StringIO()):
        if code := main(name, arguments):
            raise SystemExit(f"{name} {' '.join(arguments)} failed with code {code}")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text())


def final_agent(run: Path) -> bytes:
    return (max(run.glob("checkpoints/step_*")) / "agent.safetensors").read_bytes()
