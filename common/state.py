"""The one way in which anything stateful is saved.

A stateful object has `state()`, which returns a `State`, and `restore(state)`. A `State` is a dict
of numbers, text, None, NumPy arrays, and lists and dicts of those. Its arrays are views, not
copies, so it is written out before the object is used again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

State = dict[str, Any]


@dataclass(frozen=True)
class Deferred:
    """An array that is made only as it is written to a folder, so that few exist at a time."""

    make: Callable[[], np.ndarray]


def map_leaves(value: Any, convert: Callable[[str, Any], Any], name: str = "") -> Any:
    """A copy of a nested state with each leaf replaced by `convert(dotted name, leaf)`."""
    prefix = f"{name}." if name else ""
    if type(value) is dict and all(isinstance(key, str | int | np.integer) for key in value):
        return {key: map_leaves(item, convert, f"{prefix}{key}") for key, item in value.items()}
    if type(value) in (list, tuple):
        return [map_leaves(item, convert, f"{prefix}{i}") for i, item in enumerate(value)]
    return convert(name, value)


def check_leaf(name: str, leaf: Any) -> Any:
    """`leaf` if it can be saved without pickling."""
    if reserved := {"$array", "$items", "$tensor"}.intersection(name.split(".")):
        raise ValueError(f"cannot save {name}: the file format reserves the key {reserved.pop()}")
    if leaf is None or isinstance(leaf, bool | int | float | str | Deferred):
        return leaf
    if isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind in "biuf":
        return leaf
    raise ValueError(
        f"cannot save {name}, a {type(leaf).__name__}: state must be numbers, text, NumPy arrays, "
        "lists, or dicts with text or integer keys"
    )
