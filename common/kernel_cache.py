"""Compiled kernels on disk.

Numba's own cache misses an edit to a callee in another file, crashes on a damaged file, and can
mix up two runs' writes. Here each entry is one checksummed file, named after all that made it.
"""

import contextlib
import functools
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
import xxhash
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from .disk import write_file

_VERSIONS = sys.version, numba.__version__, llvmlite.__version__, np.__version__
_CHECKSUM_BYTES = 8


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """Where an entry is missing, damaged or cannot be written, the kernel is compiled anew."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.module, self.name = function.__module__, function.__qualname__

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            data = self._path(sig, target_context).read_bytes()
        except OSError:
            return None
        checksum, entry = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
        if xxhash.xxh3_64_digest(entry) != checksum:
            return None
        rtsys.initialize(target_context)  # Numba's cache also imports the whole compiler.
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(entry))

    def save_overload(self, sig: Any, cres: Any) -> None:
        entry, path = serialize.dumps(cres._reduce()), self._path(sig, cres.target_context)
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_file(path, xxhash.xxh3_64_digest(entry) + entry)

    def _path(self, signature: Any, context: Any) -> Path:
        cpu = context.codegen().magic_tuple()
        key = repr((self.module, signature, cpu, _VERSIONS, self._sources))
        root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("relive")
        return Path(root, f"{self.name}-{xxhash.xxh3_128_hexdigest(key.encode())}.kernel")

    @functools.cached_property
    def _sources(self) -> str:
        parent = self.module.rpartition(".")[0]
        return _digest(parent if parent.endswith(".kernels") else ".".join(parent.split(".")[:2]))


@functools.cache
def _digest(package: str) -> str:
    """Of every file in a package called `kernels`, or of those files that have a kernel."""
    folder = Path(sys.modules[package].__path__[0])
    sources = [Path(__file__).with_name("compiled.py").read_bytes()]
    for file in sorted(folder.rglob("*.py")):
        text = file.read_bytes()
        if folder.name == "kernels" or b"kernel\ndef " in text:
            sources.append(text)
    return xxhash.xxh3_64_hexdigest(b"".join(sources))
