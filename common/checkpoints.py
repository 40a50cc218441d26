"""Where a run folder keeps its checkpoints, and a checkpoint its memories; and reading them."""

import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from .disk import reading
from .errors import DamagedError, RefusedError
from .state import MANIFEST, State, load_state

KIND = "memory"
MAIN = "main"
"""The name of a memory that is alone, or that a run's other memories stand beside."""
NAME = re.compile(r"[A-Za-z]\w{0,39}", re.ASCII)
_CHECKPOINT_NAME = re.compile(r"step_\d+", re.ASCII)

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
            return read({name: _load_memory(folder) for name, folder in folders.items()})

    if list_checkpoints(path) or (path / "config.yaml").exists():
        return read_newest(path, read_checkpoint, warn)
    if any(path.glob("*.safetensors")) or any(path.glob(f"memory*/{MANIFEST}")):
        return read_checkpoint(path)
    if (path / MANIFEST).exists():
        with reading(path):
            return read({MAIN: _load_memory(path)})
    raise FileNotFoundError(f"{path} is not a saved memory, a checkpoint or a run folder")


def _load_memory(folder: Path) -> State:
    return upgrade_memory(load_state(folder, KIND))


def upgrade_memory(state: State) -> State:
    """A saved memory of any format, as today's format has it. See docs/format.md."""
    state = {"extras": [], "resetting": [], "check_links": True, "float64": False, **state}
    storage, retention = state["storage"]["state"], state["retention"]["state"]
    if {"pointers", "blocks", "cursor"} <= storage.keys():
        storage["pools"] = [{key: storage.pop(key) for key in ("blocks", "cursor")}]
    if {"positive", "negative", "zero", "turn"} <= retention.keys():  # A RewardRetention.
        retention.setdefault("correct_bias", False)
    return state


def choose(states: dict[str, State], name: str, path: Path) -> State:
    if name not in states:
        raise RefusedError(f"{path} has no memory {name}. Name one of: {', '.join(states)}")
    return states[name]


def list_checkpoints(run: Path) -> list[Path]:
    """The checkpoints of a run folder, newest first."""
    found = [p for p in (run / "checkpoints").glob("*") if _CHECKPOINT_NAME.fullmatch(p.name)]
    return sorted(found, key=lambda path: -int(path.name.removeprefix("step_")))


def read_newest(run: Path, read: Callable[[Path], T], warn: Callable[[str], object]) -> T:
    """`read` the newest checkpoint of `run` that is whole, even while the run is rotating them."""
    damage: dict[Path, str] = {}
    while untried := [path for path in list_checkpoints(run) if path not in damage]:
        try:
            result = read(untried[0])
        except DamagedError as error:
            if untried[0].exists():  # Otherwise it was rotated away, and there is a newer one.
                damage[untried[0]] = f"{untried[0].name} is damaged: {error}"
            continue
        for message in damage.values():
            warn(f"{message}. Using {untried[0].name}.")
        return result
    if not damage:
        raise RefusedError(f"{run} has no checkpoint yet")
    raise DamagedError("\n  ".join([f"no checkpoint of {run} is whole:", *damage.values()]))
