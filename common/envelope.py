"""The checksummed JSON around every saved state. See docs/format.md."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import xxhash

from .checks import whole
from .disk import reading
from .errors import DamagedError, RefusedError
from .state import State

FORMAT_VERSION = 2
MAX_BYTES = 2**26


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
