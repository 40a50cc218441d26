"""From an environment's observations to checked copies, in the form in which they are stored."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from ...common.nested import is_nested, list_parts, map_parts, part_name
from ...common.spaces import describe_space
from ...memory.fields import Field

NAME = "the observation"


class Observer:
    """Turns raw observations into copies that lie in `space`.

    With `flatten`, a Dict or a Tuple becomes one vector, as Gymnasium flattens it.
    """

    def __init__(self, raw_space: Space[Any], flatten: bool = False) -> None:
        _check_kinds(raw_space)
        self.raw_space, self.flattens = raw_space, flatten and is_nested(raw_space)
        self.space = spaces.flatten_space(raw_space) if self.flattens else raw_space
        fields = (Field(_name(route), part) for route, part in list_parts(self.space))
        self._fields = map_parts(lambda _: next(fields), self.space)
        self._is_single = not is_nested(self.space)

    def __call__(self, raw: Any) -> Any:
        if self.flattens:
            try:
                raw = spaces.flatten(self.raw_space, raw)
            except (LookupError, TypeError) as error:
                raise ValueError(f"{NAME} {raw!r:.80} is not in its space") from error
        return _copy(self._fields, raw) if self._is_single else _copy_parts(self._fields, raw, ())


def as_batch(observations: Sequence[Any]) -> Any:
    """Checked observations, with each part's values in one array."""
    if type(observations[0]) in (dict, tuple):
        return map_parts(lambda *values: np.array(values), *observations)
    return np.array(observations)


def _copy(field: Field, raw: Any) -> Any:
    try:
        checked = field.one(raw)
    except ValueError:
        if np.size(raw) != math.prod(field.shape) or np.squeeze(raw).ndim > 1:
            raise
        checked = field.one(np.reshape(raw, field.shape))  # Such as (n, 1) for (n,).
    # A copy, because many environments hand out one array and keep changing it.
    return checked if type(checked) is int else np.array(checked, field.dtype)


def _copy_parts(fields: Any, raw: Any, route: tuple[Any, ...]) -> Any:
    if type(fields) is dict:
        if not hasattr(raw, "keys"):
            raise ValueError(f"{_name(route)} must be a dict, not {raw!r:.80}")
        if missing := [key for key in fields if key not in raw]:
            raise ValueError(f"{_name(route)} has no {missing[0]!r}. Its keys are {list(raw)}")
        return {key: _copy_parts(x, raw[key], (*route, key)) for key, x in fields.items()}
    if type(fields) is tuple:
        is_sequence = isinstance(raw, tuple | list) or np.ndim(raw)
        if not is_sequence or len(raw) != len(fields):
            raise ValueError(f"{_name(route)} must be a tuple of {len(fields)}, not {raw!r:.80}")
        return tuple(_copy_parts(x, raw[i], (*route, i)) for i, x in enumerate(fields))
    return _copy(fields, raw)


def _name(route: tuple[Any, ...]) -> str:
    return part_name("obs", route) if route else NAME


def _check_kinds(space: Space[Any]) -> None:
    """Refuses other kinds of space, however deep they lie."""
    faults: dict[Any, ValueError] = {}
    for key, part in space.items() if isinstance(space, spaces.Dict) else ():
        try:
            describe_space(part)
        except ValueError as error:
            faults[key] = error
    if faults and isinstance(space, spaces.Dict) and len(faults) < len(space):
        key, others = next(iter(faults)), ",".join(str(k) for k in space if k not in faults)
        wrapper = f"{{_target_:gymnasium.wrappers.FilterObservation,filter_keys:[{others}]}}"
        raise ValueError(
            f"in {_name((key,))}, {faults[key]!s:.120}. Turn it into numbers with a wrapper, or "
            f"leave it out: 'env.wrappers=[{wrapper}]'"
        )
    describe_space(space)
