"""`episodes.csv`: a row for each training episode that has ended."""

import contextlib
import csv
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ...common.disk import atomic_write
from ...common.errors import writing
from .spreadsheet import ENCODING, as_literal

NAME = "episodes.csv"
MAX_COLUMNS = 200
_FIRST = ("step", "env", "episode", "return", "length", "terminated")

Row = dict[str, Any]


class EpisodeTable:
    """A column is added when it first has a value, so the rows alone decide the file's bytes."""

    def __init__(self, folder: Path, step: int) -> None:
        """Drops the rows that a killed process wrote past `step`."""
        self.path = folder / NAME
        self.is_full = False
        """Whether a column has been left out for want of room."""

        def is_kept(row: Row) -> bool:
            return str(row.get("step")).isdecimal() and int(row["step"]) <= step

        if self.path.exists() and not self._header().startswith(",".join(_FIRST)):
            self.path.replace(self.path.with_stem(f"episodes_until_{step}"))  # Someone's edit.
        self.columns, self.count = dict.fromkeys(_FIRST), 0
        for row in filter(is_kept, self._rows()):
            self.count += 1
            self.columns |= dict.fromkeys(key for key, cell in row.items() if key and cell)
        self._rewrite(is_kept)

    @writing()
    def add(self, row: Row) -> Row:
        """Returns the part of `row` that there is room for."""
        if not row.keys() <= self.columns.keys():
            new = [key for key, cell in row.items() if key not in self.columns and cell != ""]
            room = max(0, MAX_COLUMNS - len(self.columns))
            self.is_full |= len(new) > room
            if new[:room]:
                self.columns |= dict.fromkeys(new[:room])
                self.file.close()
                self._rewrite(lambda _: True)
            row = {key: cell for key, cell in row.items() if key in self.columns}
        self._writer.writerow([as_literal(row.get(key)) for key in self.columns])
        self.count += 1
        return row

    @writing()
    def flush(self, sync: bool = False) -> None:
        self.file.flush()
        if sync:
            os.fsync(self.file.fileno())

    def close(self) -> None:
        with contextlib.suppress(OSError):  # A full disk has been reported already.
            self.file.close()

    def _header(self) -> str:
        with self.path.open(encoding=ENCODING, errors="replace") as file:
            return file.readline()

    def _rows(self) -> Iterator[Row]:
        if self.path.exists():
            with self.path.open(encoding=ENCODING, errors="replace", newline="") as file:
                # A kill may have cut the last line short, and its step with it.
                yield from csv.DictReader(line for line in file if line[-1] in "\r\n")

    def _rewrite(self, keep: Callable[[Row], bool]) -> None:
        with atomic_write(self.path) as new, new.open("w", encoding=ENCODING, newline="") as file:
            writer = csv.DictWriter(file, list(self.columns), extrasaction="ignore")
            writer.writeheader()
            writer.writerows(row for row in self._rows() if keep(row))
        self.file = self.path.open("a", encoding="utf-8", newline="")
        self._writer = csv.writer(self.file)
