"""CSV files, Parquet files and DataFrames, whose named columns DuckDB reads as numbers."""

import contextlib
import glob
import re
import shlex
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...common.errors import suggest
from ..envs.python_envs import FROM_PYTHON
from ..optional_packages import naming_extras
from ..settings.schema import ColumnSettings
from .logbook import Logbook

_CSV, _PARQUET = (".csv", ".tsv", ".txt", ".csv.gz"), (".parquet", ".pq")
_FRAMES: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()

_SHAPE = "A CSV file must be UTF-8, with one kind of line end, and equally many cells in each line"
_MISSING = "('', 'na', 'n/a', '#n/a', 'nan', 'null', 'none')"
_NUMBER = """coalesce(try_cast({0} AS DOUBLE), CASE
    WHEN lower({0}) IN ('true', 'yes') THEN 1 WHEN lower({0}) IN ('false', 'no') THEN 0 END)"""
_TIME = r"""CASE WHEN regexp_matches({0}, '^\d{{4}}[-/]') THEN epoch(try_cast({0} AS TIMESTAMPTZ))
    ELSE coalesce(try_cast({0} AS DOUBLE), epoch(try_cast({0} AS INTERVAL))) END"""
_KINDS = {
    "time": (_TIME, "a number, or a time with the year first, such as 2025-01-31 14:30:00"),
    "episode": ("hash({0}) >> 11", ""),  # The 53 bits that a float holds.
}
"""For each key, the SQL that turns a cell's text into a number, and what that text must be."""


def is_table(source: str) -> bool:
    return source.lower().endswith(_CSV + _PARQUET) or source.endswith(FROM_PYTHON)


def name_frame(frame: Any) -> str:
    """What `load_buffer` calls a DataFrame, for as long as the caller keeps that."""
    with _connection() as database:
        [(digest,)] = _view(database, frame).aggregate("hash(sum(hash(*COLUMNS(*))))").fetchall()
    _FRAMES[name := f"DataFrame {digest:016x}{FROM_PYTHON}"] = frame
    return name


def read(source: str, columns: ColumnSettings) -> Logbook:
    with _connection() as database:
        table, header, first_row = _open(database, source, columns)
        names, cells, formulas = _find(columns, header, source), {}, dict[tuple[str, str], str]()
        for key, name in _pairs(names):
            column = table.columns[header.index(name)].replace('"', '""')
            cells[key, name] = text = f'trim("{column}"::VARCHAR)'
            number = _KINDS.get(key, (_NUMBER,))[0].format(text)
            formulas[key, name] = (
                f"CASE WHEN coalesce(lower({text}), '') IN {_MISSING} THEN 'nan'::DOUBLE "
                f"ELSE coalesce(({number})::DOUBLE, 'inf'::DOUBLE) END AS n{len(formulas)}"
            )
        arrays = table.select(", ".join(formulas.values())).fetchnumpy().values()
        found = dict(zip(formulas, arrays, strict=True))
        for (key, name), values in found.items():
            if len(faults := np.flatnonzero(np.isinf(values))):
                [(text,)] = table.select(cells[key, name]).limit(1, int(faults[0])).fetchall()
                wanted = _KINDS.get(key, ("", "a finite number, with a point and no unit"))[1]
                raise ValueError(
                    f"row {faults[0] + first_row:,} has {text!r:.80} in the column {name}, which "
                    f"must be {wanted}"
                )
    values = {key: np.column_stack([found[key, name] for name in names[key]]) for key in names}
    return Logbook(values, columns, first_row)


@contextlib.contextmanager
def _connection() -> Iterator[Any]:
    with naming_extras():
        import duckdb
    no_downloads = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    try:
        with duckdb.connect(config={**no_downloads, "temp_directory": ""}) as database:
            yield database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    except duckdb.Error as error:
        reason = re.split(r"Possible |The search space|\n\n", str(error))[0]
        reason = f"{' '.join(reason.split()):.400}" + f" {_SHAPE}" * ("CSV" in reason)
        raise ValueError(f"it cannot be read as a table: {reason}") from error


def _open(database: Any, source: str, columns: ColumnSettings) -> tuple[Any, list[str], int]:
    """The rows, the columns' names, and the number by which a user knows the first row."""
    if source.endswith(FROM_PYTHON):
        if source not in _FRAMES:
            raise ValueError("this process does not have that DataFrame. Pass it to train again")
        table = _view(database, _FRAMES[source])
    elif source.lower().endswith(_PARQUET):
        table = database.read_parquet(glob.escape(source))
    else:  # As text and with its header, so that no type is guessed and no name is changed.
        table = database.read_csv(glob.escape(source), header=False, all_varchar=True, comment="")
        top = [[(cell or "").strip() for cell in row] for row in table.limit(20).fetchall()]
        wanted = {name for _, name in _pairs(columns.named())}
        header = max(top, key=lambda row: (len(wanted & {*row}), all(row)), default=[])
        if len(header) < 2:
            raise ValueError(f"it has no rows of several columns. {_SHAPE}")
        return table.limit(2**61, offset=top.index(header) + 1), header, top.index(header) + 2
    return table, table.columns, 0


def _view(database: Any, frame: Any) -> Any:
    has_named_index = any(getattr(getattr(frame, "index", None), "names", ()))
    frame = frame.reset_index(allow_duplicates=True) if has_named_index else frame
    return database.register("frame", frame).table("frame")


def _pairs(names: dict[str, list[str]]) -> list[tuple[str, str]]:
    return list(dict.fromkeys((key, name) for key in names for name in names[key]))


def _find(columns: ColumnSettings, header: list[str], source: str) -> dict[str, list[str]]:
    names, found = columns.named(), f"Its columns are: {', '.join(header):.2000}"
    for key, name in _pairs(names):
        if header.count(name) != 1:
            count = "several columns" if name in header else "no column"
            close = suggest(name, {*header} - {name})
            raise ValueError(f"columns.{key}: it has {count} called {name}.{close} {found}")
    if missing := [key for key in ("observation", "action", "reward") if key not in names]:
        keys = {"observation": "[NAME,NAME]", "action": "[NAME]", "reward": "NAME"}
        keys |= {"episode": "NAME", "time": "NAME"}
        words = [f"columns.{key}={value}" for key, value in keys.items() if key not in names]
        raise ValueError(
            f"columns.{missing[0]} is not set. {found}\nComplete the command with these keys, of "
            f"which episode and time are optional:\n  load_buffer={shlex.quote(source)} "
            f"{shlex.join(words)}"
        )
    return names
