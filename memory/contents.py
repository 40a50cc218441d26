"""A memory as a `State`, and back. See docs/format.md."""

from typing import TYPE_CHECKING, Any

from ..common.errors import RefusedError
from ..common.spaces import describe_space
from ..common.state import State, read_arrays
from .fields import Field, StepFields
from .saving import describe_part, read_spaces
from .streams import Streams

if TYPE_CHECKING:
    from .memory import Memory


def describe(memory: "Memory") -> State:
    state = {
        "capacity": memory.capacity,
        "imagined": memory.imagined,
        "check_links": memory.check_links,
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
    # Packed bytes of the right length would load under any other names, and mean something else.
    saved, own = StepFields(**read_spaces(state)), memory.fields
    for theirs, ours in ((saved.obs, own.obs), (saved.extras, own.extras)):
        if _layout(theirs) != _layout(ours):
            raise RefusedError(f"the saved memory holds {_layout(theirs)}, not {_layout(ours)}")
    memory.clear()
    memory.rng.bit_generator.state, memory.imagined = state["rng"], bool(state["imagined"])
    memory.check_links = bool(state.get("check_links", True))
    memory.table.restore(state["table"])
    memory.storage.restore(state["storage"]["state"], len(memory))
    memory.streams = Streams()
    memory.streams.restore(state, memory.table, memory.storage)
    for name, part in memory.parts().items():
        part.rng.bit_generator.state = state[name]["rng"]
        part.restore(read_arrays(state[name]["state"]))


def _layout(field: Field | None) -> Any:
    if field is None:
        return "no extras"
    return ", ".join(f"{part.name} of {part.dtype} {part.shape}" for part in field.parts)
