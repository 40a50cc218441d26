"""Moving saved experience into a memory of any kind and capacity."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space

from ..common.checkpoints import read_memories
from ..common.chunks import SavedArray
from ..common.conversions import Convert, find_conversion
from ..common.errors import RefusedError
from ..common.nested import map_leaves
from ..common.spaces import describe_space
from ..common.state import State
from . import links
from .fields import StepFields
from .memory import Memory
from .serialization import build_part, describe_part, read_spaces, read_table
from .storage import Storage
from .table import pieces
from .wrapper import unwrap


def pour(
    path: str | os.PathLike[str],
    memory: Memory,
    warn: Callable[[str], object] = warnings.warn,
    *,
    storage: Storage | None = None,
) -> int:
    """Offer the transitions saved at `path` to an empty `memory`, oldest first; return how many.

    Steps stay linked as they were, and a step whose successor is missing becomes truncated. TD
    errors stay behind, since they belong to another agent, and so do extras that `memory` lacks.
    Observations stream from the disk, and are flattened or unflattened if the spaces call for it.
    All of a run's memories are poured, but never an imagined one.
    If they were saved with a storage of your own, pass a new one as `storage`.
    """
    if len(memory):
        raise ValueError("can only pour into an empty memory")
    source, memory = Path(path), unwrap(memory)

    def read(saved: dict[str, State]) -> int:
        return pour_states(real_ones(saved, source).values(), memory, source, storage=storage)

    return read_memories(source, read, warn)


def real_ones(saved: dict[str, State], path: Path) -> dict[str, State]:
    if not (real := {name: state for name, state in saved.items() if not state["imagined"]}):
        raise RefusedError(f"a model imagined these transitions of {path}: they are not experience")
    return real


def pour_states(
    states: Iterable[State],
    memory: Memory,
    path: Path,
    also: Sequence[tuple[Space[Any], Convert]] = (),
    storage: Storage | None = None,
) -> int:
    """Pour several saved states. If any is damaged or refused, `memory` is left empty.

    `also` lists other observation spaces to accept, flattened or not, each with a function that
    turns a batch of its observations into the memory's: one that adds an action mask, say.
    """
    offered = 0
    with memory.lock:
        checked = memory.check_links
        try:
            memory.check_links = False  # Saved links are kept.
            for state in states:
                convert = _match_spaces(read_spaces(state), memory, also, path)
                offered += _pour(state, memory, convert, storage)
            memory.check_links = checked
        except BaseException:
            memory.check_links = checked
            memory.clear()
            raise
    return offered


def _match_spaces(
    saved: dict[str, Any], memory: Memory, also: Sequence[tuple[Space[Any], Convert]], path: Path
) -> Convert:
    """The function from saved observations to the memory's, if all else is the same."""

    def refusal(what: str, theirs: Any, ours: Any) -> RefusedError:
        return RefusedError(f"the {what} of {path} is {theirs}, but here it is {ours}")

    convert = find_conversion(saved["observation_space"], memory.observation_space, also)
    if convert is None:
        raise refusal("observation space", saved["observation_space"], memory.observation_space)
    if describe_space(saved["action_space"]) != describe_space(memory.action_space):
        raise refusal("action space", saved["action_space"], memory.action_space)
    for name, ours in memory.extras.items():
        theirs = saved["extras"].get(name)
        if theirs is None or describe_space(theirs) != describe_space(ours):
            raise refusal(f"extra field {name}", "missing" if theirs is None else theirs, ours)
    return convert


def _pour(state: State, memory: Memory, convert: Convert, storage: Storage | None) -> int:
    table, field = read_table(state), StepFields(**read_spaces(state)).obs
    contents = state["storage"]["state"]
    if storage is None and describe_part(memory.storage, {})["type"] == state["storage"]["type"]:
        storage = memory.storage  # It can read its own kind, even if that is a user's.
    else:
        storage = build_part(state["storage"], Storage, storage)
    map_leaves(lambda leaf: leaf.verify() if isinstance(leaf, SavedArray) else None, contents)

    # Each unbroken run of steps becomes a stream of its own, named after its first slot.
    order = np.argsort(table.ids)
    following = links.successors(table.records, table.size, np.arange(table.size))
    streams = np.arange(table.size)
    for slot in order[following[order] != links.NONE]:
        streams[following[slot]] = streams[slot]

    for piece in pieces(table.size, 2 * max(field.nbytes, memory.fields.obs.nbytes) + 256):
        slots = order[piece]
        pairs, rows = storage.read_saved(contents, slots, field), table.records[slots]
        obs, next_obs = (convert(field.unpack(pairs[:, side])) for side in (0, 1))
        cut = (following[slots] == links.NONE) & ~rows["terminated"]
        extras = table.read_extras(slots)
        memory.extend(
            obs, table.actions[slots], rows["reward"], next_obs,
            rows["terminated"], rows["truncated"] | cut, streams[slots],
            extras={name: extras[name] for name in memory.extras},
        )  # fmt: skip
    return table.size
