"""Reading a saved memory, without importing anything that it names. See docs/format.md."""

import copy
import inspect
from collections.abc import Iterator
from typing import Any

from ..common.checks import check_fits, whole
from ..common.errors import RefusedError
from ..common.spaces import build_space
from ..common.state import State
from .fields import Field, extras_field
from .table import RECORD, Table


def read_spaces(state: State) -> dict[str, Any]:
    """The spaces of a saved memory, as keywords for `Memory`."""
    spaces = {name: build_space(state[name]) for name in ("observation_space", "action_space")}
    return {**spaces, "extras": _read_extras(state)}


def read_table(state: State) -> Table:
    """All but the observations of a saved memory."""
    capacity = whole("capacity", state["capacity"])
    action = Field("action", build_space(state["action_space"]))
    extras = extras_field(_read_extras(state))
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
    if given is not None and not _is_built_in(type(given)):
        if type(given).__name__ != name.rpartition(".")[2]:
            raise RefusedError(f"the saved {keyword} is a {name}, not a {type(given).__name__}")
        return copy.deepcopy(given)  # Each attempt at a checkpoint needs an unused one.
    if given is not None and _name(type(given)) != name:
        raise RefusedError(f"the saved {keyword} is a {name}, not a {type(given).__name__}")
    for cls in _subclasses(base):
        if _is_built_in(cls) and cls.__name__ == name:
            options = inspect.signature(cls).parameters.keys() & saved["state"].keys()
            return cls(**{option: saved["state"][option] for option in options})
    raise RefusedError(
        f"this memory was saved with the {keyword} {name}, and loading imports nothing: "
        f"pass one, as in Memory.load(path, {keyword}={name.rpartition('.')[2]}())"
    )


def _read_extras(state: State) -> dict[str, Any]:
    return {name: build_space(space) for name, space in state.get("extras", ())}


def _is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("relive.memory.")


def _name(cls: type) -> str:
    return cls.__name__ if _is_built_in(cls) else f"{cls.__module__}.{cls.__name__}"


def _subclasses(base: Any) -> Iterator[type]:
    for cls in base.__subclasses__():
        yield cls
        yield from _subclasses(cls)
