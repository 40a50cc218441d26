"""A `State` as one safetensors file that carries its own checksums."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import xxhash

from .disk import read_file, reading, write_file
from .envelope import seal, unseal
from .errors import DamagedError
from .state import State, map_leaves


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
        entry = {"$tensor": name, "checksum": _checksum(tensors[name])}
        return entry | ({"scalar": True} if is_scalar else {})

    return tensors, {"relive": seal(kind, map_leaves(state, extract))}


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
        if _checksum(array := tensors[entry["$tensor"]]) != entry["checksum"]:
            raise DamagedError(f"{path} does not match its checksum")
        return array[0] if entry.get("scalar") else array

    return unseal(sealed, kind, path, insert)


def _checksum(array: np.ndarray) -> str:
    return xxhash.xxh3_64_hexdigest(f"{array.dtype.name}{array.shape}".encode() + array.tobytes())
