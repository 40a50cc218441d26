"""Moving saved experience into a memory of any kind and capacity."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from . import links
from .checks import RefusedError, check_fits, whole
from .chunks import SavedArray
from .field import Field
from .memory import Memory
from .rows import pieces
from .saved import build_part, read_memory
from .spaces import build_space, describe_space
from .state import State, map_leaves
from .storage.base import Storage
from .table import RECORD, Table


def pour(
    path: str | os.PathLike[str], memory: Memory, warn: Callable[[str], object] = warnings.warn
) -> int:
    """Offer the transitions saved at `path` to an empty `memory`, oldest first; return how many.

    Steps stay linked as they were, and a step whose successor is missing becomes truncated. TD
    errors stay behind, since they belong to another agent. Observations stream from the disk.
    """
    if len(memory):
        raise ValueError("can only pour into an empty memory")

    def read(state: State) -> int:
        _check_spaces(state, memory, Path(path))
        try:
            return _pour(state, memory)
        except BaseException:
            memory.clear()
            raise

    return read_memory(Path(path), read, warn)


def _check_spaces(state: State, memory: Memory, path: Path) -> None:
    for name in ("observation_space", "action_space"):
        ours = getattr(memory, name)
        if state[name] != describe_space(ours):
            raise RefusedError(
                f"the {name.replace('_', ' ')} of {path} is {build_space(state[name])}, "
                f"but here it is {ours}"
            )


def _pour(state: State, memory: Memory) -> int:
    capacity, field = whole("capacity", state["capacity"]), memory.storage.field
    check_fits("the saved memory's table", capacity * RECORD.itemsize)
    table = Table(capacity, Field("action", memory.action_space))
    table.restore(state["table"])
    storage, contents = build_part(state["storage"], Storage, None), state["storage"]["state"]
    storage.row_bytes(field)
    map_leaves(contents, lambda _, leaf: leaf.verify() if isinstance(leaf, SavedArray) else None)

    # Each unbroken run of steps becomes a stream of its own, named after its first slot.
    order = np.argsort(table.ids)
    following = links.successors(table.records, table.size, np.arange(table.size))
    streams = np.arange(table.size)
    for slot in order[following[order] != links.NONE]:
        streams[following[slot]] = streams[slot]

    for piece in pieces(table.size, 2 * field.nbytes + 256):
        slots = order[piece]
        pairs, rows = storage.read_saved(contents, slots, field), table.records[slots]
        cut = (following[slots] == links.NONE) & ~rows["terminated"]
        memory.extend(
            pairs[:, 0], table.actions[slots], rows["reward"], pairs[:, 1],
            rows["terminated"], rows["truncated"] | cut, streams[slots],
        )  # fmt: skip
    return table.size
