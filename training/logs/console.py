"""What the terminal shows. Each line also goes to the run's `train.log`."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba.core.event
import rich.box
import rich.console
import rich.filesize
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
from rich.segment import Segments
from rich.table import Table

from ...common.errors import DiskError, writing

_PLAIN_SECONDS, _LONGEST_SILENCE = 5, 30
"""Without a terminal, a line comes each tenth of the run, and this often: at first, and later."""


class _Screen(rich.console.Console):
    def on_broken_pipe(self) -> None:
        """Go on silently if the reader of a pipe has left, as `head` does."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


class Console:
    def __init__(self, quiet: bool = False) -> None:
        self.screen = _Screen(
            markup=False, highlight=False, emoji=False, quiet=quiet, force_jupyter=False,
            # A notebook asks for colour, but shows a live bar's control codes as text.
            force_terminal=None if sys.stdout and sys.stdout.isatty() else False,
        )  # fmt: skip
        self._log: Path | None = None
        self._unlogged: list[str] = []
        self._said: set[str] = set()
        self._bar: Progress | None = None

    def log_to(self, path: Path, *heading: str) -> None:
        self._log, self._unlogged = path, [*heading, *self._unlogged]
        self._record()

    def say(self, line: str) -> None:
        self.screen.print(line, soft_wrap=True)  # A wrapped command could not be pasted.
        self._record(line)

    def table(self, table: Table) -> None:
        """Print a table at its full width, since a table that is squeezed loses digits."""
        self.screen.print(
            Segments(self.screen.render(table, self.screen.options.update_width(999))), crop=False
        )

    def say_once(self, topic: str, line: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            self.say(line)

    def note(self, line: str) -> None:
        """Write a line to the log alone, unless the disk is full."""
        with contextlib.suppress(DiskError):
            self._record(line)

    @contextlib.contextmanager
    def progress(self, start: int, total: int, unit: str = "steps") -> Iterator[None]:
        self._began = time.monotonic()
        self._total, self._shown, self._unit = total, (start, self._began), unit
        columns = BarColumn(24), TextColumn("{task.description}"), TimeRemainingColumn()
        # Drawn from `show`, because a drawing thread would compete with training for the GIL.
        hidden = self.screen.quiet or not self.screen.is_terminal
        bar = Progress(
            *columns,
            console=self.screen,
            auto_refresh=False,
            disable=hidden,
            transient=unit != "steps",
        )
        with bar as self._bar:
            self._task = self._bar.add_task("", total=total, completed=start)
            self._drawn = 0.0
            yield

    def show(self, step: int, status: str) -> None:
        now, line = time.monotonic(), f"{step:,}/{self._total:,} {self._unit}  {status}"
        if self._bar is not None and (now > self._drawn + 0.1 or step >= self._total):
            self._drawn = now
            self._bar.update(self._task, completed=step, description=line, refresh=True)
        last_step, last_time = self._shown
        patience = max(_PLAIN_SECONDS, min(_LONGEST_SILENCE, (now - self._began) / 10))
        if step - last_step >= self._total / 10 or now - last_time > patience:
            self._shown = step, now
            (self._record if self.screen.is_terminal else self.say)(line)

    def announcing_compilation(self) -> contextlib.AbstractContextManager[Any]:
        notice = "Compiling kernels for this machine. It happens once, and takes some seconds."
        listener = _Compilation(lambda: self.say_once("compiling", notice))
        manager: contextlib.AbstractContextManager[Any]
        manager = numba.core.event.install_listener("numba:compile", listener)
        return manager

    @writing()
    def _record(self, *lines: str) -> None:
        self._unlogged += lines
        if self._log is not None:
            pending, self._unlogged = self._unlogged, []
            with self._log.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.writelines(f"{line}\n" for line in pending)


class _Compilation(numba.core.event.Listener):  # type: ignore[misc]
    def __init__(self, announce: Any) -> None:
        self.announce = announce

    def on_start(self, event: Any) -> None:
        self.announce()

    def on_end(self, event: Any) -> None:
        pass


def plain_table(*titles: str) -> Table:
    """Every column is set to the right, except the one that has no title."""
    table = Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
    for title in titles:
        table.add_column(title, justify="right" if title else "left")
    return table


def format_score(score: float) -> str:
    """Six digits, and more before the point, so that scores with a large offset still differ."""
    return f"{score:.0f}" if 1e5 <= abs(score) < 1e15 else f"{score:.6g}"


def format_bytes(count: int) -> str:
    return rich.filesize.decimal(count)
