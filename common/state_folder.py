"""A `State` as a folder: `manifest.json` and the chunks of its arrays. See docs/format.md."""

from pathlib import Path
from typing import Any

import numpy as np

from .checks import whole
from .chunks import CHUNK_NAME, SavedArray, write_array
from .disk import PARTIAL, read_file, reading, regular_file, sync_folder, write_file
from .envelope import MAX_BYTES, seal, unseal
from .errors import RefusedError
from .state import Deferred, State, check_leaf, map_leaves

MANIFEST = "manifest.json"


def save_state(folder: Path, kind: str, state: State, previous: Path | None = None) -> None:
    """Write `state` to `folder`, hard-linking the chunks that it shares with `previous`.

    Chunks are named after their contents and the manifest is replaced last, so a save that was
    already in `folder` stays whole until this one is.
    """
    kept = set()

    def write(name: str, leaf: Any) -> Any:
        if isinstance(leaf, Deferred):
            leaf = leaf.make()
        if not isinstance(leaf, np.ndarray | np.generic):
            return leaf
        entry = write_array(folder, name, np.asanyarray(leaf), previous)
        kept.update(entry["files"])
        return {"$array": entry}

    map_leaves(state, check_leaf)
    folder.mkdir(parents=True, exist_ok=True)
    before = set(folder.iterdir())
    described = map_leaves(state, write)
    try:
        manifest = seal(kind, described)
    except RefusedError:
        for path in {folder / name for name in kept} - before:
            path.unlink()
        raise
    sync_folder(folder)
    write_file(folder / MANIFEST, manifest.encode())
    sync_folder(folder)
    for path in folder.iterdir():
        if _is_chunk(path) and path.name not in kept:
            path.unlink()


def load_state(folder: Path, kind: str) -> State:
    """The state in `folder`, with a `SavedArray` in place of each array."""
    path = regular_file(folder / MANIFEST)
    with reading(path):
        whole("its size", path.stat().st_size, high=MAX_BYTES)

    def open_array(entry: State) -> Any:
        return SavedArray(folder, entry["$array"]) if "$array" in entry else entry

    return unseal(read_file(path), kind, path, open_array)


def read_arrays(state: State) -> State:
    """`state` with its arrays read into RAM."""

    def read(_: str, leaf: Any) -> Any:
        if not isinstance(leaf, SavedArray):
            return leaf
        return leaf.read() if leaf.shape else leaf.read()[()]

    return dict(map_leaves(state, read))


def check_replaceable(folder: Path, kind: str) -> None:
    """Refuse to save over anything but an earlier save of the same kind."""
    if folder.is_file():
        raise RefusedError(f"cannot save to {folder}: it is a file, and a {kind} is a folder")
    for path in folder.glob("*"):
        if path.name == MANIFEST:
            with path.open("rb") as file:
                ours = f'"kind": "{kind}"'.encode() in file.read(64)
        else:
            ours = _is_chunk(path) or path.name == MANIFEST + PARTIAL or path.name.startswith(".")
        if not ours:
            raise RefusedError(f"cannot save to {folder}: its {path.name} is no part of a {kind}")


def _is_chunk(path: Path) -> bool:
    return CHUNK_NAME.fullmatch(path.name.removesuffix(PARTIAL)) is not None
