"""Every kind of dataset that `load_buffer` takes, behind the same few questions."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gymnasium.spaces import Box, flatdim

from ...common.errors import UsageError
from ...common.nested import list_parts
from ..envs.python_envs import FROM_PYTHON
from ..settings.schema import ColumnSettings, Settings
from . import array_files, data_frames, minari_files
from .columns import open_columns
from .logbook import Logbook
from .steps import Spaces, Steps


def exists(source: str) -> bool:
    return Path(source).is_file() or source.endswith(FROM_PYTHON) or minari_files.is_dataset(source)


def is_dataset(source: str, columns: ColumnSettings) -> bool:
    """Whether `source` is a dataset, and not something that Relive has saved."""
    has_columns = exists(source) and not minari_files.is_dataset(source)
    if not has_columns and (named := columns.model_dump(exclude_none=True)):
        raise UsageError(
            f"columns.{min(named)} is for files of columns or arrays, not for {source}"
        )
    return exists(source)


def is_arrays(source: str, columns: ColumnSettings) -> bool:
    """Whether it is in D4RL's layout. Arrays with an episode or a time are read as a table is."""
    is_table = data_frames.is_table(source) or columns.episode or columns.time
    return Path(source).is_file() and not is_table


def describe(source: str, columns: ColumnSettings) -> tuple[int, Callable[[], tuple[Any, Any]]]:
    """The number of rows, and a function that finds the spaces of observations and actions."""
    if minari_files.is_dataset(source):
        return minari_files.describe(source)
    if is_arrays(source, columns):
        return array_files.describe(Path(source), columns)
    logbook = _logbook(source, columns)
    return logbook.count, logbook.own_spaces


def read(
    source: str, spaces: Spaces, limit: int | None, settings: Settings, say: Callable[[str], object]
) -> Steps:
    """`limit` is the environment's time limit."""
    columns = settings.columns
    if columns.discrete == isinstance(spaces.action, Box):
        raise ValueError(f"columns.discrete does not agree with the actions, {spaces.action}")
    if minari_files.is_dataset(source):
        return minari_files.read(source, spaces, own_bounds=settings.has_no_env)
    if is_arrays(source, columns):
        ordered = settings.load_buffer_ordered
        return array_files.read(Path(source), spaces, limit, say, ordered, columns.named())
    name = Path(source).name
    return _logbook(source, columns).steps(spaces, lambda words: say(f"{name}: {words}."))


def needs_stacking(source: str, settings: Settings, stacked: Any) -> bool:
    """Whether the data has single frames. The export of a run with `env.stack` has whole stacks."""
    if (count := settings.env.stack) == 1:
        return False
    if minari_files.is_dataset(source):
        return is_one_frame(minari_files.describe(source)[1]()[0], stacked, count)
    if is_arrays(source, settings.columns):
        return array_files.numbers_observed(Path(source), settings.columns) not in _sizes(stacked)
    return True


def is_one_frame(space: Any, stacked: Any, count: int) -> bool:
    return _sizes(space)[0] * count == _sizes(stacked)[0]


def _sizes(space: Any) -> tuple[int, int]:
    """How many numbers an observation has, as it is and flattened."""
    return sum(math.prod(part.shape) for _, part in list_parts(space)), flatdim(space)


def _logbook(source: str, columns: ColumnSettings) -> Logbook:
    if data_frames.is_table(source):
        return data_frames.read(source, columns)
    named = columns.named()
    if missing := [key for key in ("observation", "action", "reward") if key not in named]:
        raise ValueError(f"beside columns.episode or columns.time, give columns.{missing[0]} too")
    with open_columns(Path(source), named) as arrays:
        arrays.side_by_side([names[0] for names in named.values()])  # They must be equally long.
        values = {key: arrays.side_by_side(names).astype(float) for key, names in named.items()}
    return Logbook(values, columns, first_row=0)
