"""Dict and Tuple values, held as one string of bytes so that no storage need know of them."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Dict

from ..common.nested import is_nested, list_parts, map_parts, part_name
from ..common.spaces import describe_space
from .field import Field


def field_for(name: str, space: Space[Any]) -> Field:
    return PackedField(name, space) if is_nested(space) else Field(name, space)


def extras_field(spaces: Mapping[str, Space[Any]] | None) -> "PackedField | None":
    if not spaces:
        return None
    if not isinstance(spaces, Mapping) or not all(
        type(name) is str and isinstance(space, Space) for name, space in spaces.items()
    ):
        raise ValueError(f"extras must give a Gymnasium space for each name, not {spaces!r:.80}")
    return PackedField("extras", Dict(sorted(spaces.items())))


class PackedField(Field):
    """A vector of bytes: each part in its own dtype, one after another in the space's order.

    `one` and `many` check each part and pack them, and `unpack` gives the structure back.
    """

    def __init__(self, name: str, space: Space[Any]) -> None:
        describe_space(space)  # Refuses now what could not be saved later.
        self.parts = [Field(part_name(name, route), part) for route, part in list_parts(space)]
        if not self.parts:
            raise ValueError(f"the {name} space is empty: {space}")
        ends = list(itertools.accumulate(part.nbytes for part in self.parts))
        self._spans = [slice(*span) for span in itertools.pairwise([0, *ends])]
        numbers = itertools.count()
        self._nest = map_parts(lambda _: next(numbers), space)
        """Where each of `parts` belongs."""
        self.name, self.dtype, self.shape = name, np.dtype(np.uint8), (ends[-1],)
        self.nbytes = ends[-1]
        self.is_restricted = any(part.is_restricted for part in self.parts)

    def one(self, value: Any) -> np.ndarray:
        given = _split(self._nest, value, self.name, (tuple, list, np.ndarray))
        data = [part.to_bytes(part.one(x)) for part, x in zip(self.parts, given, strict=True)]
        return np.frombuffer(b"".join(data), np.uint8)

    def many(self, values: Any, leading: tuple[int, ...]) -> np.ndarray:
        # Only a tuple of arrays: a list or an array may well have an item for each step instead.
        given = _split(self._nest, values, self.name, (tuple,))
        packed = np.empty((*leading, self.nbytes), np.uint8)
        for part, span, x in zip(self.parts, self._spans, given, strict=True):
            held = np.ascontiguousarray(part.many(x, leading)).reshape(-1)
            packed[..., span] = held.view(np.uint8).reshape(*leading, part.nbytes)
        return packed

    def verify(self, values: np.ndarray) -> None:
        for part, array in zip(self.parts, self._arrays(values), strict=True):
            part.verify(array)

    def unpack(self, values: np.ndarray) -> Any:
        return _join(self._nest, self._arrays(values))

    def _arrays(self, values: np.ndarray) -> list[np.ndarray]:
        leading = values.shape[:-1]
        return [
            np.ndarray(leading + part.shape, part.dtype, values[..., span].copy())
            for part, span in zip(self.parts, self._spans, strict=True)
        ]


def _split(nest: Any, value: Any, name: str, sequences: tuple[type, ...]) -> list[Any]:
    """The parts of `value`, which must be nested as `nest` is."""
    if type(nest) is dict:
        if not (isinstance(value, dict | Mapping) and value.keys() == nest.keys()):
            found = f"the keys {list(value)}" if isinstance(value, Mapping) else f"{value!r:.60}"
            raise ValueError(f"{name} must be a dict with the keys {list(nest)}, not {found}")
        items: Any = nest.items()
    else:
        if not isinstance(value, sequences) or _length(value) != len(nest):
            raise ValueError(f"{name} must be a tuple of {len(nest)} parts, not {value!r:.60}")
        items = enumerate(nest)
    found_parts = []
    for key, item in items:
        if type(item) is int:
            found_parts.append(value[key])
        else:
            found_parts += _split(item, value[key], part_name(name, (key,)), sequences)
    return found_parts


def _length(sequence: Any) -> int | None:
    return len(sequence) if getattr(sequence, "ndim", 1) else None


def _join(nest: Any, arrays: list[np.ndarray]) -> Any:
    if type(nest) is dict:
        return {key: _join(item, arrays) for key, item in nest.items()}
    return arrays[nest] if type(nest) is int else tuple(_join(item, arrays) for item in nest)
