"""Finding a saved memory, and making the parts that it names without importing anything."""

import copy
import inspect
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from .checks import DamagedError, RefusedError
from .disk import reading
from .folder import MANIFEST, list_checkpoints, load_state, read_newest
from .state import State

KIND = "memory"
IN_CHECKPOINT = "memory"
"""The folder of a checkpoint that holds its memory."""

T = TypeVar("T")


def read_memory(
    path: Path, read: Callable[[State], T], warn: Callable[[str], object] = warnings.warn
) -> T:
    """`read` the state of the memory at `path`: a saved memory, a checkpoint or a run folder."""

    def read_folder(folder: Path) -> T:
        if folder.is_symlink() and folder != path:
            raise DamagedError(f"{folder} is a link")
        with reading(folder):
            return read(load_state(folder, KIND))

    if list_checkpoints(path) or (path / "config.yaml").exists():
        return read_newest(path, lambda found: read_folder(found / IN_CHECKPOINT), warn)
    if (path / IN_CHECKPOINT / MANIFEST).exists():
        return read_folder(path / IN_CHECKPOINT)
    if (path / MANIFEST).exists():
        return read_folder(path)
    raise FileNotFoundError(f"{path} is not a saved memory, a checkpoint or a run folder")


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
            options = inspect.signature(cls).parameters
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
