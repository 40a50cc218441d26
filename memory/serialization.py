"""A memory as a `State` and back, without importing anything that it names. See docs/format.md."""

import copy
import inspect
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..common.checks import check_fits, whole
from ..common.errors import RefusedError
from ..common.spaces import build_space, describe_space
from ..common.state import State, read_arrays
from .fields import Field, StepFields
from .streams import Streams
from .table import RECORD, Table

if TYPE_CHECKING:
    from .memory import Memory


def describe(memory: "Memory") -> State:
    state = {
        "capacity": memory.capacity,
        "imagined": memory.imagined,
        "check_links": memory.check_links,
        "float64": memory.fields.float64,
        "observation_space": describe_space(memory.observation_space),
        "action_space": describe_space(memory.action_space),
        "extras": [[name, describe_space(space)] for name, space in memory.extras.items()],
        "rng": memory.rng.bit_generator.state,
        **memory.streams.state(),
        "table": memory.table.state(),
        "storage": describe_part(memory.storage, memory.storage.state(len(memory))),
    }
    for name, part in memory.parts().items():
        state[name] = {**describe_part(part, part.state()), "rng": part.rng.bit_generator.state}
    return state


def restore(memory: "Memory", state: State) -> None:
    """Fill an empty memory from what `describe` gave."""
    memory.rng.bit_generator.state = state["rng"]
    memory.imagined, memory.check_links = bool(state["imagined"]), bool(state["check_links"])
    memory.table.restore(state["table"])
    memory.storage.restore(state["storage"]["state"], len(memory))
    memory.streams = Streams()
    memory.streams.restore(state, memory.table, memory.storage)
    for name, part in memory.parts().items():
        part.rng.bit_generator.state = state[name]["rng"]
        part.restore(read_arrays(state[name]["state"]))


def check_layout(own: StepFields, state: State) -> None:
    """Refuse packed bytes that have the right length but stand for other fields."""

    def layout(field: Field | None) -> str:
        parts = field.parts if field else []
        return ", ".join(f"{x.name} of {x.dtype} {x.shape}" for x in parts) or "no extras"

    saved = StepFields(**read_spaces(state))
    for theirs, ours in ((saved.obs, own.obs), (saved.extras, own.extras)):
        if layout(theirs) != layout(ours):
            raise RefusedError(f"the saved memory holds {layout(theirs)}, not {layout(ours)}")


def read_spaces(state: State) -> dict[str, Any]:
    """The spaces of a saved memory and its precision, as keywords for `Memory`."""
    spaces = {name: build_space(state[name]) for name in ("observation_space", "action_space")}
    extras = {name: build_space(space) for name, space in state["extras"]}
    return {**spaces, "extras": extras, "float64": bool(state["float64"])}


def read_table(state: State) -> Table:
    """All but the observations of a saved memory."""
    capacity = whole("capacity", state["capacity"])
    fields = StepFields(**read_spaces(state))
    action, extras = fields.action, fields.extras
    row_bytes = RECORD.itemsize + action.nbytes + (extras.nbytes if extras else 0)
    check_fits("the saved memory's table", capacity * row_bytes)
    table = Table(capacity, action, extras=extras)
    table.restore(state["table"])
    return table


def describe_part(part: object, state: State) -> State:
    return {"type": _name(type(part)), "state": state}


def build_part(saved: State, base: Any, given: Any) -> Any:
    """A new part like the saved one: a copy of `given`, or else one of this package's own."""
    name, keyword = saved["type"], base.__name__.lower()
    if given is not None:
        if type(given).__name__ != name.rpartition(".")[2]:
            raise RefusedError(f"the saved {keyword} is a {name}, not a {type(given).__name__}")
        if not _is_built_in(type(given)):
            return copy.deepcopy(given)  # Each attempt at a checkpoint needs an unused one.
    for cls in _subclasses(base):
        if _is_built_in(cls) and cls.__name__ == name:
            options = inspect.signature(cls).parameters.keys() & saved["state"].keys()
            return cls(**{option: saved["state"][option] for option in options})
    raise RefusedError(
        f"this memory was saved with the {keyword} {name}, and loading imports nothing: "
        f"pass one, as in Memory.load(path, {keyword}={name.rpartition('.')[2]}())"
    )


def _is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("relive.memory.")


def _name(cls: type) -> str:
    return cls.__name__ if _is_built_in(cls) else f"{cls.__module__}.{cls.__name__}"


def _subclasses(base: Any) -> Iterator[type]:
    for cls in base.__subclasses__():
        yield cls
        yield from _subclasses(cls)
