"""TensorBoard logs: means over a period, written so that a resumed run shows one curve."""

import contextlib
import math
import os
import sys
import time
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import HistogramProto
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer import event_file_writer
from tensorboard.summary.writer.record_writer import RecordWriter

from ...common.checks import whole
from ...common.errors import writing
from ...common.state import State
from ..envs.info import SUCCESS
from .episode_table import EpisodeTable, Row

_PREFIX = "events.out.tfevents."
_SUCCESS = f"info/{SUCCESS}"
RECENT = 20


class Board:
    def __init__(self) -> None:
        self.sums: dict[str, list[float]] = {}
        """For each tag, the sum and the count of its values since the last `flush`."""
        self.lengths: dict[str, int] = {}
        """The event files, and how many bytes of each lead up to the present step."""
        self.recent: deque[tuple[float, int]] = deque(maxlen=RECENT)
        """The latest episodes' returns and lengths, for a warning. They are not saved."""
        self.fresh: dict[str, float] = {}
        """The values that have been written since `log.hook` was last called."""
        self._saved_episodes = 0

    def open(self, folder: Path, step: int, hyperparameters: dict[str, Any]) -> list[str]:
        """Start a new file, and drop whatever a killed process wrote past the present step.

        TensorBoard's own way to do that, `purge_step`, is ignored by its default server.
        Returns the names of the earlier files that are missing or cut short.
        """
        sizes = {path.name: path.stat().st_size for path in folder.glob(f"{_PREFIX}*")}
        lost = [name for name, length in self.lengths.items() if sizes.get(name, 0) < length]
        for path in folder.glob(f"{_PREFIX}*"):
            if path.name not in self.lengths:
                path.unlink()
            elif path.stat().st_size > self.lengths[path.name]:
                os.truncate(path, self.lengths[path.name])
        self.table = EpisodeTable(folder, step)
        if self.table.count < self._saved_episodes:
            lost.append(self.table.path.name)
        self.lengths = {k: min(x, sizes[k]) for k, x in self.lengths.items() if k in sizes}
        if "wandb" in sys.modules:  # Its sync_tensorboard follows only files that this class began.
            event_file_writer.EventFileWriter(str(folder.absolute())).close()
            (self.path,) = (x for x in folder.glob(f"{_PREFIX}*") if x.name not in self.lengths)
            self.file = self.path.open("ab")
        else:
            self.path = folder / f"{_PREFIX}{time.time():.6f}.{step}"
            self.file = self.path.open("ab")
            self._write(Event(file_version="brain.Event:2"))
        if not self.lengths:
            simple = bool | int | float | str
            values = {k: v if isinstance(v, simple) else str(v) for k, v in hyperparameters.items()}
            self._write(Event(summary=hparams_pb(values)))
        return lost

    def add(self, values: dict[str, float]) -> None:
        """Count values towards the period's means. Writing each would cost a third of a step."""
        for tag, value in values.items():
            if (entry := self.sums.get(tag)) is None:
                self.sums[tag] = [value, 1]
            else:
                entry[0] += value
                entry[1] += 1

    def add_episode(self, step: int, episode: Row) -> None:
        """Log an episode that ended at `step`, unless its description is empty."""
        if not episode:
            return
        row = self.table.add({"step": step, **episode})
        self.recent.append((row["return"], row["length"]))
        values = {"train/return": row["return"], "train/length": row["length"]}
        if "domain" in row:
            values[f"train/return/{row['domain']}"] = row["return"]
        for key, value in row.items():
            if key.startswith("info/") and not isinstance(value, str) and math.isfinite(value):
                values[key] = value
        if _SUCCESS in self.table.columns:  # Some environments mention only successes.
            values["train/success"] = values.get(_SUCCESS, 0) > 0
        self.add(values)

    def flush(self, step: int) -> dict[str, float]:
        """Write the period's means, and return them."""
        means = {tag: total / count for tag, (total, count) in self.sums.items()}
        self.sums = {}
        self.write(step, means)
        self.table.flush()
        return means

    def write(
        self, step: int, values: dict[str, float], samples: dict[str, np.ndarray] | None = None
    ) -> None:
        """Write `values` as they are, and a histogram of each of `samples`."""
        event = Event(step=step)
        self.fresh |= values
        for tag, value in values.items():
            event.summary.value.add(tag=tag, simple_value=value)
        for tag, sample in (samples or {}).items():
            event.summary.value.add(tag=tag, histo=_histogram(sample.astype(float)))
        self._write(event)

    def close(self) -> None:
        self.table.close()
        with contextlib.suppress(OSError):  # A full disk has been reported already.
            self.file.close()

    def state(self) -> State:
        os.fsync(self.file.fileno())
        self.table.flush(sync=True)
        lengths = {**self.lengths, self.path.name: self.file.tell()}
        return {"sums": self.sums, "lengths": lengths, "episodes": self.table.count}

    def restore(self, state: State) -> None:
        self.sums = {tag: [float(x), whole("count", n)] for tag, (x, n) in state["sums"].items()}
        self.lengths = {name: whole("length", n, 0) for name, n in state["lengths"].items()}
        self._saved_episodes = whole("episodes", state["episodes"], 0)

    @writing()
    def _write(self, event: Any) -> None:
        event.wall_time = time.time()
        RecordWriter(self.file).write(event.SerializeToString())
        self.file.flush()


def _histogram(values: np.ndarray) -> Any:
    low, high = values.min(), values.max()
    counts, edges = np.histogram(values, 40, (low, max(high, low + 1e-9 * (1 + abs(low)))))
    return HistogramProto(
        min=low, max=high, num=len(values), sum=values.sum(), sum_squares=values @ values,
        bucket_limit=edges[1:].tolist(), bucket=counts.tolist(),
    )  # fmt: skip
