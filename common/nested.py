"""Dict and Tuple observations: dicts and tuples, nested to any depth, whose parts are arrays.

A Dict or Tuple space is such a nest too, whose parts are spaces. Anything else is a single part.
"""

from collections.abc import Callable, Iterator
from typing import Any

from gymnasium.spaces import Dict, Tuple

Route = tuple[Any, ...]
"""The keys and positions that lead to a part. It is empty where there is no nest."""
LEGAL = "legal_actions"
"""The key of a Dict observation that holds the action mask."""


def map_parts(function: Callable[..., Any], nest: Any, *others: Any) -> Any:
    """A nest like `nest`, of `function(its part, the same part of each of the others)`.

    `map_parts(lambda part: part[rows], batch.obs)` picks rows, whatever the observations are.
    """
    nest = getattr(nest, "spaces", nest)
    if isinstance(nest, dict):
        return {k: map_parts(function, x, *[o[k] for o in others]) for k, x in nest.items()}
    if isinstance(nest, tuple):
        return tuple(map_parts(function, x, *[o[i] for o in others]) for i, x in enumerate(nest))
    return function(nest, *others)


def list_parts(nest: Any, route: Route = ()) -> Iterator[tuple[Route, Any]]:
    """Each part with its route, in the order in which `map_parts` visits them."""
    nest = getattr(nest, "spaces", nest)
    if isinstance(nest, dict | tuple):
        for key, item in nest.items() if isinstance(nest, dict) else enumerate(nest):
            yield from list_parts(item, (*route, key))
    else:
        yield route, nest


def part_at(nest: Any, route: Route) -> Any:
    for key in route:
        nest = nest[key]
    return nest


def part_name(name: str, route: Route) -> str:
    """As a user would write it: `obs['arm'][0]`."""
    return name + "".join(f"[{key!r}]" for key in route)


def is_nested(space: Any) -> bool:
    return isinstance(space, Dict | Tuple)


def batch_length(batch: Any) -> int:
    """How many observations a batch holds, however its parts are nested."""
    return len(next(list_parts(batch))[1])
