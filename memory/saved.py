"""Finding a saved memory, and making the parts that it names without importing anything."""

import copy
import inspect
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from .checks import DamagedError, RefusedError, check_fits, whole
from .disk import reading
from .field import Field
from .folder import MANIFEST, list_checkpoints, load_state, read_newest
from .spaces import build_space
from .state import State
from .table import RECORD, Table

KIND = "memory"
MAIN = "main"
"""The name of a memory that is alone, or that a run's other memories stand beside."""
NAME = re.compile(r"[A-Za-z]\w{0,39}", re.ASCII)

T = TypeVar("T")


def folder_of(name: str) -> str:
    """Where a checkpoint keeps the memory `name`."""
    if not NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a memory's name")
    return "memory" if name == MAIN else f"memory.{name}"


def read_memories(
    path: Path, read: Callable[[dict[str, State]], T], warn: Callable[[str], object] = warnings.warn
) -> T:
    """`read` the states, by name, at `path`: a saved memory, a checkpoint or a run folder."""

    def read_checkpoint(checkpoint: Path) -> T:
        with reading(checkpoint):
            names = load_state(checkpoint, "checkpoint")["memories"]
            folders = {name: checkpoint / folder_of(name) for name in names}
            if links := [folder for folder in folders.values() if folder.is_symlink()]:
                raise DamagedError(f"{links[0]} is a link")
            return read({name: load_state(folder, KIND) for name, folder in folders.items()})

    if list_checkpoints(path) or (path / "config.yaml").exists():
        return read_newest(path, read_checkpoint, warn)
    if any(path.glob("*.safetensors")) or any(path.glob(f"memory*/{MANIFEST}")):
        return read_checkpoint(path)
    if (path / MANIFEST).exists():
        with reading(path):
            return read({MAIN: load_state(path, KIND)})
    raise FileNotFoundError(f"{path} is not a saved memory, a checkpoint or a run folder")


def choose(states: dict[str, State], name: str, path: Path) -> State:
    if name not in states:
        raise RefusedError(f"{path} has no memory {name}. Name one of: {', '.join(states)}")
    return states[name]


def read_table(state: State) -> Table:
    """All but the observations of a saved memory."""
    capacity = whole("capacity", state["capacity"])
    action = Field("action", build_space(state["action_space"]))
    check_fits("the saved memory's table", capacity * (RECORD.itemsize + action.nbytes))
    table = Table(capacity, action)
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


def _is_built_in(cls: type) -> bool:
    return cls.__module__.startswith(f"{__package__}.")


def _name(cls: type) -> str:
    return cls.__name__ if _is_built_in(cls) else f"{cls.__module__}.{cls.__name__}"


def _subclasses(base: Any) -> Iterator[type]:
    for cls in base.__subclasses__():
        yield cls
        yield from _subclasses(cls)
