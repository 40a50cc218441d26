"""How anything stateful is saved: as a folder, or as one safetensors file. See docs/format.md.

A stateful object has `state()`, which returns a `State`, and `restore(state)`. A `State` is a dict
of numbers, text, None, NumPy arrays, and lists and dicts of those. Its arrays are views, not
copies, so it is written out before the object is used again.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import xxhash

from .checks import whole
from .chunks import CHUNK_NAME, SavedArray, write_array
from .disk import PARTIAL, read_file, reading, regular_file, sync_folder, write_file
from .errors import DamagedError, RefusedError
from .nested import list_leaves, map_leaves

State = dict[str, Any]
FORMAT_VERSION = 3
MANIFEST = "manifest.json"
MAX_BYTES = 2**26
"""The most JSON in one saved state."""


@dataclass(frozen=True)
class Deferred:
    """An array that is made only as it is written to a folder, so that few exist at a time."""

    make: Callable[[], np.ndarray]


def check_state(state: State) -> None:
    """Refuse what could not be saved without pickling, or would come back as another type."""
    for route, leaf in list_leaves(state, _is_unsavable):
        name = ".".join(map(str, route))
        if reserved := {"$array", "$items", "$tensor"}.intersection(route):
            raise ValueError(
                f"cannot save {name}: the file format reserves the key {min(reserved)}"
            )
        is_array = isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind in "biuf"
        if not (is_array or leaf is None or isinstance(leaf, int | float | str | Deferred)):
            raise ValueError(
                f"cannot save {name}, a {type(leaf).__name__}: state must be numbers, text, NumPy "
                "arrays, lists, or dicts with text or integer keys"
            )


def _is_unsavable(container: Any) -> bool:
    if type(container) is dict:
        return not all(isinstance(key, str | int | np.integer) for key in container)
    return type(container) not in (list, tuple)


def _map_named(convert: Callable[[str, Any], Any], state: State) -> State:
    """`state` with each leaf replaced by `convert(dotted name, leaf)`."""
    names = (".".join(map(str, route)) for route, _ in list_leaves(state))
    return dict(map_leaves(lambda leaf: convert(next(names), leaf), state))


# A folder: manifest.json, and the chunks of the arrays.


def save_state(
    folder: Path, kind: str, state: State, previous: Path | None = None, spare: Path | None = None
) -> None:
    """Write `state` to `folder`, hard-linking the chunks that it shares with `previous`.

    No chunk is shared with the save in `spare`, so that damage to one file cannot ruin both.
    Chunks are named after their contents and the manifest is replaced last, so a save that was
    already in `folder` stays whole until this one is.
    """
    kept = set()

    def write(name: str, leaf: Any) -> Any:
        if isinstance(leaf, Deferred):
            leaf = leaf.make()
        if not isinstance(leaf, np.ndarray | np.generic):
            return leaf
        entry = write_array(folder, name, np.asanyarray(leaf), previous, spare)
        kept.update(entry["files"])
        return {"$array": entry}

    check_state(state)
    folder.mkdir(parents=True, exist_ok=True)
    before = set(folder.iterdir())
    described = _map_named(write, state)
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

    def read(leaf: Any) -> Any:
        if not isinstance(leaf, SavedArray):
            return leaf
        return leaf.read() if leaf.shape else leaf.read()[()]

    return dict(map_leaves(read, state))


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


# One safetensors file, with everything but the arrays in its metadata.


def save_tensors(path: Path, kind: str, state: State) -> None:
    write_file(path, safetensors.numpy.save(*split_state(kind, state)))


def split_state(kind: str, state: State) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The file's arrays, and its metadata, which holds everything else."""
    tensors: dict[str, np.ndarray] = {}

    def extract(name: str, leaf: Any) -> Any:
        is_scalar = isinstance(leaf, np.number | np.bool_) and not isinstance(leaf, float)
        if not (is_scalar or isinstance(leaf, np.ndarray)):
            return leaf
        tensors[name] = np.ascontiguousarray(leaf)
        entry = {"$tensor": name, "checksum": _array_checksum(tensors[name])}
        return entry | ({"scalar": True} if is_scalar else {})

    return tensors, {"relive": seal(kind, _map_named(extract, state))}


def load_tensors(path: Path, kind: str) -> State:
    data = read_file(path)
    try:
        with reading(path):
            tensors = safetensors.numpy.load(data)
            header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
            sealed = header["__metadata__"]["relive"]
    except safetensors.SafetensorError as error:
        raise DamagedError(f"{path} is not valid ({error})") from error

    def insert(entry: State) -> Any:
        if "$tensor" not in entry:
            return entry
        if _array_checksum(array := tensors[entry["$tensor"]]) != entry["checksum"]:
            raise DamagedError(f"{path} does not match its checksum")
        return array[0] if entry.get("scalar") else array

    return unseal(sealed, kind, path, insert)


def _array_checksum(array: np.ndarray) -> str:
    return xxhash.xxh3_64_hexdigest(f"{array.dtype.name}{array.shape}".encode() + array.tobytes())


# The envelope: the checksummed JSON around every saved state.


def seal(kind: str, state: State) -> str:
    """JSON text that carries its kind, the format's version and its own checksum."""
    body = {"kind": kind, "format_version": FORMAT_VERSION, "state": _text_keys(state)}
    text = json.dumps({**body, "checksum": _checksum(body)}, indent=1)
    if len(text) > MAX_BYTES:
        raise RefusedError(
            f"cannot save this {kind}: {_largest(state)} brings what is not in NumPy arrays to "
            f"{len(text) / 2**20:.0f} MiB, and the limit is {MAX_BYTES // 2**20}. Keep it in arrays"
        )
    return text


def unseal(text: str | bytes, kind: str, path: Path, hook: Callable[[State], Any]) -> State:
    """The state in `seal`'s text, which was read from `path`. `hook` may replace each dict."""
    with reading(path):
        body = json.loads(text)
        version = whole("format_version", body["format_version"])
        is_whole = body.pop("checksum", None) == _checksum(body)
        # One damaged byte can turn the version into another digit, but cannot add a digit.
        if version > FORMAT_VERSION and (is_whole or version > 9):
            raise RefusedError(
                f"{path} has format version {version}, newer than the {FORMAT_VERSION} that this "
                "Relive reads: upgrade Relive"
            )
        if not is_whole:
            raise DamagedError(f"{path} does not match its checksum")
        if body["kind"] != kind:
            raise RefusedError(f"{path} describes a {body['kind']}, not a {kind}")

        def revive(entry: State) -> Any:
            return dict(entry["$items"]) if "$items" in entry else hook(entry)

        return dict(json.loads(text, object_hook=revive)["state"])


def _text_keys(value: Any) -> Any:
    """JSON would turn integer keys into text, so such a dict is written as a list of pairs."""
    if isinstance(value, list | tuple):
        return [_text_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    pairs = [(k if isinstance(k, str) else int(k), _text_keys(item)) for k, item in value.items()]
    return dict(pairs) if all(isinstance(key, str) for key in value) else {"$items": pairs}


def _largest(state: State) -> str:
    """The dotted name of the entry that takes up the most, a few levels down."""
    names: list[str] = []
    while isinstance(state, dict) and state and len(names) < 3:
        name, state = max(state.items(), key=lambda item: len(repr(item[1])))
        names.append(str(name))
    return ".".join(names)


def _checksum(body: State) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(body, sort_keys=True).encode())
