"""How this project calls Numba: the `kernel` decorator and two machine-level helpers."""

import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
import xxhash
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile `function`, with exact IEEE arithmetic, and keep the result on disk."""
    return _compile(function, fastmath=False)


def vector_kernel(function: F) -> F:
    """Like `kernel`, but sums may be reordered to vectorize. NaN and infinity still propagate."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def _compile(function: F, fastmath: bool | set[str]) -> F:
    jit = functools.partial(numba.njit, fastmath=fastmath, error_model="numpy")
    package = ".".join(function.__module__.split(".")[:2])
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _cache_folder(package)
    try:
        return cast(F, jit(cache=True)(function))
    except RuntimeError:  # Nowhere is writable: compile anew in each process.
        return cast(F, jit()(function))
    finally:
        numba.config.CACHE_DIR = usual


@functools.cache
def _cache_folder(package: str) -> str:
    """A folder named after all of a package's kernels.

    Numba notices an edit to a kernel's own file only, and would keep running the old code of a
    callee in another file.
    """
    files = sorted(Path(sys.modules[package].__path__[0]).rglob("*.py"))
    sources = [text for file in files if b"kernel\ndef " in (text := file.read_bytes())]
    digest = xxhash.xxh3_64_hexdigest(b"".join([Path(__file__).read_bytes(), *sources]))
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("relive")
    return str(Path(root, digest))


def _address(context: Any, builder: Any, array_type: Any, array: Any, row: Any) -> Any:
    """LLVM code for the address of `array[row]`."""
    fields = context.make_array(array_type)(context, builder, array)
    offset = builder.mul(row, builder.extract_value(fields.strides, 0))
    return builder.gep(builder.bitcast(fields.data, cgutils.voidptr_t), [offset])


def _prefetch(typing: Any, array: Any, row: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        integer = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, integer, integer, integer])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        read, keep, data = integer(0), integer(3), integer(1)
        address = builder.gep(_address(context, builder, array, *args[:2]), args[2:])
        builder.call(function, [address, read, keep, data])

    return types.void(array, types.intp, types.intp), generate


def _copy_row(typing: Any, target: Any, target_row: Any, source: Any, source_row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        to = _address(context, builder, target, *args[:2])
        start = _address(context, builder, source, *args[2:])
        shape = context.make_array(target)(context, builder, args[0]).shape
        cgutils.raw_memcpy(builder, to, start, builder.extract_value(shape, 1), 1)

    return types.void(target, types.intp, source, types.intp), generate


prefetch: Callable[[Any, Any, int], None] = intrinsic(_prefetch)
"""In a kernel: start fetching what lies `offset` bytes into `array[row]` into the CPU's cache.
Asking for a whole batch first lets the misses overlap."""

copy_row: Callable[[Any, Any, Any, Any], None] = intrinsic(_copy_row)
"""In a kernel: `target[target_row] = source[source_row]`, for byte matrices, as one memcpy."""
