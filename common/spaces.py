"""Gymnasium spaces written as plain data, and read back without running anything."""

import math
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from .checks import whole

MAX_ELEMENTS = 2**26
"""The most numbers in one observation or action."""


def describe_space(space: Space[Any]) -> dict[str, Any]:
    """`space` as JSON data. Equal descriptions mean equal spaces."""
    if isinstance(space, Dict):
        if not all(type(key) in (str, int) for key in space):
            raise ValueError(f"a Dict's keys must be str or int, not {list(space)}")
        return {"type": "Dict", "items": [[k, describe_space(s)] for k, s in space.items()]}
    if isinstance(space, Tuple):
        return {"type": "Tuple", "items": [describe_space(s) for s in space]}
    if isinstance(space, Box):
        kind, low, high = "Box", space.low, space.high
    elif isinstance(space, Discrete):
        kind, low, high = "Discrete", *integer_range(space)
    elif isinstance(space, MultiDiscrete):
        kind, low, high = "MultiDiscrete", *integer_range(space)
    elif isinstance(space, MultiBinary):
        kind, low, high = "MultiBinary", *integer_range(space)
    else:
        raise ValueError(f"{type(space).__name__} spaces are not supported: {space}")
    return {
        "type": kind,
        "shape": [int(side) for side in low.shape],
        "dtype": np.dtype(space.dtype).name,
        "low": _write_bound(low),
        "high": _write_bound(high),
    }


def are_alike(one: Any, other: Any) -> bool:
    """Whether two spaces are equal, or are one Box of floats in two precisions."""
    if all(isinstance(x, Box) and x.low.dtype.kind == "f" for x in (one, other)):
        with np.errstate(over="ignore"):
            first, second = (np.array([x.low, x.high], np.float32) for x in (one, other))
        return np.array_equal(first, second)
    return describe_space(one) == describe_space(other)


def build_space(data: dict[str, Any]) -> Space[Any]:
    """The space that `describe_space` described."""
    kind = data["type"]
    if kind == "Dict":
        return Dict([(key, build_space(item)) for key, item in data["items"]])
    if kind == "Tuple":
        return Tuple(build_space(item) for item in data["items"])
    shape = tuple(whole("a space's side", side) for side in data["shape"])
    whole("a space's size", math.prod(shape), high=MAX_ELEMENTS)
    dtype: Any = number_type(data["dtype"])
    low, high = (np.full(shape, np.array(data[end], dtype)) for end in ("low", "high"))
    if kind == "Box":
        return Box(low, high, shape, dtype.type)
    if kind == "Discrete":
        return Discrete(int(high) - int(low) + 1, start=int(low), dtype=dtype)
    if kind == "MultiDiscrete":
        return MultiDiscrete(high - low + 1, dtype, start=low)
    if kind == "MultiBinary":
        return MultiBinary(shape[0] if len(shape) == 1 else shape)
    raise ValueError(f"unknown kind of space {kind!r}")


def integer_range(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest value of each element of a Discrete, MultiDiscrete or MultiBinary."""
    if isinstance(space, MultiBinary):
        return np.zeros(space.shape, np.int64), np.ones(space.shape, np.int64)
    low = np.array(space.start, np.int64)
    count = np.array(space.n if isinstance(space, Discrete) else space.nvec, np.int64)
    return low, np.asarray(low + count - 1)


def number_type(name: str) -> np.dtype[Any]:
    """The dtype called `name`, if it is a plain number and so safe to fill from a file."""
    dtype = np.dtype(name)
    if dtype.kind not in "biuf":
        raise ValueError(f"{name!r} is not a type of number")
    return dtype


def _write_bound(bound: np.ndarray) -> Any:
    """One value where all are equal, as an image's are. JSON has no infinity, so that is text."""
    values = bound.astype(object)
    infinite = np.isinf(bound)
    values[infinite] = [str(float(value)) for value in bound[infinite]]
    return values.flat[0] if (bound == bound.flat[0]).all() else values.tolist()
