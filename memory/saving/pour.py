"""Moving saved experience into a memory of any kind and capacity."""

import os
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from ...common.chunks import SavedArray
from ...common.errors import RefusedError
from ...common.spaces import build_space, describe_space
from ...common.state import State, map_leaves
from .. import links
from ..memory import Memory
from ..rows import pieces
from ..storage.base import Storage
from .finding import read_memories
from .rebuilding import build_part, read_table


def pour(
    path: str | os.PathLike[str], memory: Memory, warn: Callable[[str], object] = warnings.warn
) -> int:
    """Offer the transitions saved at `path` to an empty `memory`, oldest first; return how many.

    Steps stay linked as they were, and a step whose successor is missing becomes truncated. TD
    errors stay behind, since they belong to another agent. Observations stream from the disk.
    All of a run's memories are poured, but never an imagined one.
    """
    if len(memory):
        raise ValueError("can only pour into an empty memory")
    source = Path(path)
    return read_memories(
        source, lambda saved: pour_states(real_ones(saved, source).values(), memory, source), warn
    )


def real_ones(saved: dict[str, State], path: Path) -> dict[str, State]:
    if not (real := {name: state for name, state in saved.items() if not state["imagined"]}):
        raise RefusedError(f"a model imagined these transitions of {path}: they are not experience")
    return real


def pour_states(states: Iterable[State], memory: Memory, path: Path) -> int:
    """If any of them is damaged or refused, `memory` is left empty."""
    offered = 0
    try:
        for state in states:
            _check_spaces(state, memory, path)
            offered += _pour(state, memory)
    except BaseException:
        memory.clear()
        raise
    return offered


def _check_spaces(state: State, memory: Memory, path: Path) -> None:
    for name in ("observation_space", "action_space"):
        ours = getattr(memory, name)
        if state[name] != describe_space(ours):
            raise RefusedError(
                f"the {name.replace('_', ' ')} of {path} is {build_space(state[name])}, "
                f"but here it is {ours}"
            )


def _pour(state: State, memory: Memory) -> int:
    table, field = read_table(state), memory.storage.field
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
