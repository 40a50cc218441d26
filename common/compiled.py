"""How this project calls Numba: the decorators of kernels, their cache, and a few intrinsics."""

import contextlib
import functools
import inspect
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np
import platformdirs
import xxhash
from llvmlite import binding, ir
from numba.core import caching, cgutils, compiler, serialize, types
from numba.core.runtime import rtsys
from numba.extending import intrinsic

from .disk import write_file

_VERSIONS = sys.version, numba.__version__, llvmlite.__version__, np.__version__
_CHECKSUM_BYTES = 8


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """Compiled kernels on disk, each in a checksummed file that is named after all that made it.

    Numba's own cache misses an edit to a callee in another file, and crashes on a damaged file.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.module, self.name = function.__module__, function.__qualname__
        self.folder = Path(inspect.getfile(function)).parent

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
        # Kernels may be written for the host's CPU even when Numba compiles for a generic one.
        cpu = context.codegen().magic_tuple(), binding.get_host_cpu_features().flatten()
        key = repr((self.module, signature, cpu, _VERSIONS, _digest(self.folder)))
        root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("relive")
        return Path(root, f"{self.name}-{xxhash.xxh3_128_hexdigest(key.encode())}.kernel")


@functools.cache
def _digest(folder: Path) -> str:
    """A checksum of all the source that a kernel in `folder` may call or take constants from."""
    files = [Path(__file__), *sorted(folder.glob("*.py"))]
    return xxhash.xxh3_64_hexdigest(b"".join(file.read_bytes() for file in files))


F = TypeVar("F", bound=Callable[..., Any])

_jit = functools.partial(numba.njit, error_model="numpy")
_REORDERING = {"reassoc", "contract", "nsz"}


def kernel(function: F) -> F:
    """Compile `function`, with exact IEEE arithmetic, and keep the result on disk."""
    return _cached(_jit(function), function)


def light_kernel(function: F) -> F:
    """A `kernel` that makes no arrays. Filling those of its caller is several times quicker."""
    return _cached(_jit(function, _nrt=False), function)


def vector_kernel(function: F) -> F:
    """A `kernel` that releases the GIL, and may reorder sums. NaN and infinity still propagate."""
    return _cached(_jit(function, fastmath=_REORDERING, nogil=True), function)


def inner_kernel(function: F) -> F:
    """A part of a `vector_kernel`. Python cannot call it, which makes it quicker to compile."""
    bare = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(F, _jit(function, fastmath=_REORDERING, **bare))


def inlined_kernel(function: F) -> F:
    """Pasted into its one caller, so that all it calls is not optimized one more time."""
    return cast(F, _jit(function, inline="always"))


def _cached(dispatcher: Any, function: F) -> F:
    dispatcher._cache = KernelCache(function)
    return cast(F, dispatcher)


def _address(context: Any, builder: Any, array_type: Any, array: Any, row: Any) -> Any:
    """LLVM code for the address of `array[row]`."""
    fields = context.make_array(array_type)(context, builder, array)
    offset = builder.mul(row, builder.extract_value(fields.strides, 0))
    return builder.gep(builder.bitcast(fields.data, cgutils.voidptr_t), [offset])


def emit_prefetch(builder: Any, pointer: Any) -> None:
    integer = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, integer, integer, integer])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    read, keep, data = integer(0), integer(3), integer(1)
    builder.call(function, [pointer, read, keep, data])


def _prefetch(typing: Any, array: Any, row: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit_prefetch(builder, builder.gep(_address(context, builder, array, *args[:2]), args[2:]))

    return types.void(array, types.intp, types.intp), generate


def _copy_row(typing: Any, target: Any, target_row: Any, source: Any, source_row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        to = _address(context, builder, target, *args[:2])
        start = _address(context, builder, source, *args[2:])
        shape = context.make_array(target)(context, builder, args[0]).shape
        cgutils.raw_memcpy(builder, to, start, builder.extract_value(shape, 1), 1)

    return types.void(target, types.intp, source, types.intp), generate


def _random(typing: Any, handle: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # NumPy's bitgen_t holds a state, and next_uint64, next_uint32 and next_double for it.
        fields = builder.inttoptr(args[0], cgutils.voidptr_t.as_pointer())
        state, function = (builder.load(cgutils.gep(builder, fields, n)) for n in (0, 3))
        kind = ir.FunctionType(ir.DoubleType(), [cgutils.voidptr_t])
        return builder.call(builder.bitcast(function, kind.as_pointer()), [state])

    return types.float64(types.intp), generate


def generator_handle(rng: np.random.Generator) -> int:
    """What a kernel draws from. Numba would take 10 µs to unpack the generator itself."""
    handle: int = rng.bit_generator.ctypes.bit_generator.value
    return handle


random: Callable[[int], float] = intrinsic(_random)
"""In a kernel: `rng.random()`, given `generator_handle(rng)`."""

prefetch: Callable[[Any, Any, int], None] = intrinsic(_prefetch)
"""In a kernel: start fetching what lies `offset` bytes into `array[row]` into the CPU's cache.
Asking for a whole batch first lets the misses overlap."""

copy_row: Callable[[Any, Any, Any, Any], None] = intrinsic(_copy_row)
"""In a kernel: `target[target_row] = source[source_row]`, for byte matrices, as one memcpy."""

CACHE_LINE = 64


def aligned_zeros(count: int, dtype: Any) -> np.ndarray:
    """A vector that begins on a cache line. It takes no RAM until it is written to."""
    padded = np.zeros(count + CACHE_LINE, dtype)
    start = -padded.ctypes.data % CACHE_LINE // padded.itemsize
    return padded[start : start + count]
