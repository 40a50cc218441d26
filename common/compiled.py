"""How this project calls Numba: the kernels' decorators, and two machine-level helpers."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from .kernel_cache import KernelCache

F = TypeVar("F", bound=Callable[..., Any])

_jit = functools.partial(numba.njit, error_model="numpy")
_REORDERING = {"reassoc", "contract", "nsz"}


def kernel(function: F) -> F:
    """Compile `function`, with exact IEEE arithmetic, and keep the result on disk."""
    return _cached(_jit(function), function)


def vector_kernel(function: F) -> F:
    """Like `kernel`, but sums may be reordered to vectorize. NaN and infinity still propagate."""
    return _cached(_jit(function, fastmath=_REORDERING), function)


def inner_kernel(function: F) -> F:
    """A part of a `vector_kernel`. Python cannot call it, which makes it quicker to compile."""
    bare = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(F, _jit(function, fastmath=_REORDERING, **bare))


def _cached(dispatcher: Any, function: F) -> F:
    dispatcher._cache = KernelCache(function)
    return cast(F, dispatcher)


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
