"""What kernels on different threads agree by. Each acts on the first int64 behind a pointer."""

import os
from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic

from .instruction import Pointer


def _load(typing: Any, pointer: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(args[0], "acquire", 8)

    return types.int64(pointer), generate


def _max(typing: Any, pointer: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("max", *args, "acq_rel")

    return types.int64(pointer, types.int64), generate


atomic_load: Callable[[Pointer], int] = intrinsic(_load)
atomic_max: Callable[[Pointer, int], int] = intrinsic(_max)
"""Raise the number to at least a value, and return what it was."""
yield_core: Callable[[], int] = types.ExternalFunction(
    "sched_yield" if os.name == "posix" else "SwitchToThread", types.int32()
)
