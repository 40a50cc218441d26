"""All that `training` uses of this package beyond its public names. It may change with them."""

from .batch import read_transitions
from .field import FLOAT32_MAX, Field, check_outcomes
from .hindsight.goals import has_goals
from .links import NONE, run_lengths
from .packed import field_for
from .saving.converting import find_conversion
from .saving.deserialize import build_part, read_spaces, read_table
from .saving.finding import (
    KIND,
    MAIN,
    NAME,
    choose,
    folder_of,
    list_checkpoints,
    read_memories,
    read_newest,
)
from .saving.pour import pour_states, real_ones
from .steps import StepFields
from .storage.base import Storage
from .table import Table
from .tally import TOTALS

__all__ = [  # noqa: RUF022
    # Checking values as a memory would, and following episodes
    "FLOAT32_MAX", "Field", "StepFields", "field_for", "check_outcomes", "NONE", "run_lengths",
    # What observations hold, and turning them into others
    "has_goals", "find_conversion",
    # What a memory is made of
    "Storage", "Table", "TOTALS", "read_transitions",
    # Saved memories
    "KIND", "MAIN", "NAME", "choose", "folder_of", "list_checkpoints", "read_memories",
    "read_newest", "pour_states", "real_ones", "build_part", "read_spaces", "read_table",
]  # fmt: skip
