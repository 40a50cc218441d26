"""Converting observations between two spaces that hold the same things."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from gymnasium import Space
from gymnasium.spaces import Dict, Tuple, flatten_space

from .flat import flatten_batch, unflatten_batch
from .nested import is_nested, map_parts
from .spaces import are_alike, describe_space

Convert = Callable[[Any], Any]
"""From a batch of observations to a batch of others."""


def find_conversion(
    saved: Space[Any], wanted: Space[Any], also: Sequence[tuple[Space[Any], Convert]] = ()
) -> Convert | None:
    """From `saved` to `wanted`: directly, or else by way of the first of `also` that fits."""
    if direct := _between(saved, wanted):
        return direct
    for space, finish in also:
        if begin := _between(saved, space):
            return lambda batch: finish(begin(batch))
    return None


def _between(saved: Any, wanted: Any) -> Convert | None:
    """The two may differ in the order of a Dict's keys, in what is flattened, and in precision."""
    if are_alike(saved, wanted):
        return lambda batch: batch
    steps: Any
    if isinstance(saved, Dict) and isinstance(wanted, Dict) and set(saved) == set(wanted):
        steps = {key: _between(saved[key], wanted[key]) for key in wanted}
        return partial(_each_part, steps) if all(steps.values()) else None
    if isinstance(saved, Tuple) and isinstance(wanted, Tuple) and len(saved) == len(wanted):
        steps = tuple(map(_between, saved, wanted))
        return partial(_each_part, steps) if all(steps) else None
    if _flattens_to(saved, wanted):
        return partial(flatten_batch, saved)
    if _flattens_to(wanted, saved):
        return partial(unflatten_batch, wanted)
    return None


def _flattens_to(nested: Any, flat: Any) -> bool:
    return is_nested(nested) and describe_space(flatten_space(nested)) == describe_space(flat)


def _each_part(steps: Any, batch: Any) -> Any:
    return map_parts(lambda convert, part: convert(part), steps, batch)
