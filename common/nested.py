"""Nested data: dicts, tuples and lists, to any depth. `map_leaves` and `list_leaves` walk it.

The *parts* of a Dict or Tuple observation are its leaves, where a list counts as an array. A Dict
or Tuple space is walked in the same way, and its parts are spaces.
"""

from collections.abc import Callable, Iterator
from types import MemberDescriptorType
from typing import Any

from gymnasium.spaces import Dict, Tuple

Route = tuple[Any, ...]
"""The keys and positions that lead to a leaf. Empty where nothing is nested."""
LEGAL = "legal_actions"
"""The key of a Dict observation that holds the action mask."""
IsLeaf = Callable[[Any], bool]
"""Says which containers are to be left whole."""
_CONTAINERS = dict, tuple, list


def map_leaves(
    function: Callable[..., Any], tree: Any, *others: Any, is_leaf: IsLeaf | None = None
) -> Any:
    """A copy of `tree` with `function(leaf, the same leaf of each of the others)` for each leaf."""
    tree = getattr(tree, "spaces", tree)
    if not isinstance(tree, _CONTAINERS) or (is_leaf and is_leaf(tree)):
        return function(tree, *others)
    found = {
        key: map_leaves(function, item, *[other[key] for other in others], is_leaf=is_leaf)
        for key, item in (tree.items() if isinstance(tree, dict) else enumerate(tree))
    }
    if isinstance(tree, tuple):
        return getattr(tree, "_make", tuple)(found.values())
    return found if isinstance(tree, dict) else list(found.values())


def list_leaves(
    tree: Any, is_leaf: IsLeaf | None = None, route: Route = ()
) -> Iterator[tuple[Route, Any]]:
    """Each leaf with its route, in the order in which `map_leaves` visits them."""
    tree = getattr(tree, "spaces", tree)
    if not isinstance(tree, _CONTAINERS) or (is_leaf and is_leaf(tree)):
        yield route, tree
        return
    for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield from list_leaves(item, is_leaf, (*route, key))


def map_parts(function: Callable[..., Any], nest: Any, *others: Any) -> Any:
    """`map_parts(lambda part: part[rows], batch.obs)` picks rows, whatever the observations are."""
    return map_leaves(function, nest, *others, is_leaf=_is_list)


def list_parts(nest: Any) -> Iterator[tuple[Route, Any]]:
    return list_leaves(nest, _is_list)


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


def attributes_of(owner: Any) -> dict[str, Any]:
    """A copy of `vars(owner)`, with those of its `__slots__` that are filled."""
    slots = {
        name: getattr(owner, name)
        for cls in type(owner).__mro__
        if "__slots__" in vars(cls)
        for name, member in vars(cls).items()
        if isinstance(member, MemberDescriptorType) and hasattr(owner, name)
    }
    return slots | dict(getattr(owner, "__dict__", {}))


def _is_list(container: Any) -> bool:
    return isinstance(container, list)
