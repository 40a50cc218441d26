"""A `State` as a folder: `manifest.json` and the chunks of its arrays. See docs/format.md."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import xxhash

from .checks import DamagedError, RefusedError, whole
from .chunks import CHUNK_NAME, SavedArray, write_array
from .disk import PARTIAL, read_file, reading, regular_file, sync_folder, write_file
from .state import State, check_leaf, map_leaves

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
MAX_MANIFEST_BYTES = 2**26
_CHECKPOINT_NAME = re.compile(r"step_\d+", re.ASCII)

T = TypeVar("T")


def seal(kind: str, state: State) -> str:
    """JSON text that carries its kind, the format's version and its own checksum."""
    body = {"kind": kind, "format_version": FORMAT_VERSION, "state": _text_keys(state)}
    return json.dumps({**body, "checksum": _checksum(body)}, indent=1)


def unseal(text: str | bytes, kind: str, path: Path, hook: Callable[[State], Any]) -> State:
    """The state in `seal`'s text, which was read from `path`. `hook` may replace each dict."""
    with reading(path):
        body = json.loads(text)
        version = whole("format_version", body["format_version"])
        if version > FORMAT_VERSION:
            raise RefusedError(
                f"{path} has format version {version}, newer than the {FORMAT_VERSION} that this "
                "Relive reads: upgrade Relive"
            )
        if body.pop("checksum") != _checksum(body):
            raise DamagedError(f"{path} does not match its checksum")
        if body["kind"] != kind:
            raise RefusedError(f"{path} describes a {body['kind']}, not a {kind}")

        def revive(entry: State) -> Any:
            return dict(entry["$items"]) if "$items" in entry else hook(entry)

        return dict(json.loads(text, object_hook=revive)["state"])


def save_state(folder: Path, kind: str, state: State, previous: Path | None = None) -> None:
    """Write `state` to `folder`, hard-linking the chunks that it shares with `previous`.

    Chunks are named after their contents and the manifest is replaced last, so a save that was
    already in `folder` stays whole until this one is.
    """
    kept = set()

    def write(name: str, leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray | np.generic):
            return leaf
        entry = write_array(folder, name, np.asanyarray(leaf), previous)
        kept.update(entry["files"])
        return {"$array": entry}

    map_leaves(state, check_leaf)
    folder.mkdir(parents=True, exist_ok=True)
    manifest = seal(kind, map_leaves(state, write))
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
        whole("its size", path.stat().st_size, high=MAX_MANIFEST_BYTES)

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


def _text_keys(value: Any) -> Any:
    """JSON would turn integer keys into text, so such a dict is written as a list of pairs."""
    if isinstance(value, list | tuple):
        return [_text_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    pairs = [(k if isinstance(k, str) else int(k), _text_keys(item)) for k, item in value.items()]
    return dict(pairs) if all(isinstance(key, str) for key in value) else {"$items": pairs}


def _checksum(body: State) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(body, sort_keys=True).encode())


def _is_chunk(path: Path) -> bool:
    return CHUNK_NAME.fullmatch(path.name.removesuffix(PARTIAL)) is not None
