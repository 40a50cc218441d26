"""Checking before each replay that the Python values which it stands on are what they were."""

import inspect
from operator import attrgetter, contains, getitem
from typing import Any

from torch import Tensor, nn

from .footprint import MISSING, Footprint, inherited, namespace, same, unchanged

_TRAINS = attrgetter("requires_grad")


class Guards:
    """It keeps the first value that it is shown of each, so its verdict has no other history."""

    def __init__(self) -> None:
        self._slots: dict[tuple[int, str], tuple[Any, str, Any]] = {}
        self._collections: dict[int, tuple[str, Any, Any]] = {}
        self._tensors: dict[int, tuple[str, Tensor, Any]] = {}
        self._arrange()

    def add(self, footprint: Footprint) -> None:
        self._slots = footprint.slots | self._slots
        self._collections = {id(x[1]): x for x in footprint.collections} | self._collections
        for name, tensor, _ in footprint.tensors:
            if "requires_grad" in footprint.names or not isinstance(tensor, nn.Parameter):
                self._tensors.setdefault(id(tensor), (name, tensor, _mark(tensor)))
        self._arrange()

    def changed(self) -> str | None:
        """The name of a value that differs."""
        try:
            if self._pass_quickly():
                return None
        except (LookupError, AttributeError, ValueError, RuntimeError):
            pass  # One has gone, or has become another array.
        for owner, name, value in self._slots.values():
            if not same(_read(owner, name), value):
                return name
        for name, collection, before in self._collections.values():
            if not unchanged(collection, before):
                return name
        for name, tensor, mark in self._tensors.values():
            if _mark(tensor) != mark:
                return f"a tensor in {name}"
        self._arrange()  # An equal value has moved, from a class to its instance.
        return None

    def _pass_quickly(self) -> bool:
        """The same check, with each loop inside Python's own C code."""
        return bool(
            self._live == self._copies
            and [*map(getitem, self._holders, self._names)] == self._values
            and not any(map(contains, self._lackers, self._absent))
            and [*map(_TRAINS, self._parameters), *map(Tensor.data_ptr, self._others)]
            == self._marks
            and [*map(getattr, self._objects, self._attributes)] == self._contents
            and all(map(unchanged, self._rare, self._rare_copies))
        )

    def _arrange(self) -> None:
        present, absent, slots, plain, rare = ([] for _ in range(5))  # type: ignore[var-annotated]
        for owner, name, value in self._slots.values():
            if _is_slot(owner, name):
                slots.append((owner, name, value))
            elif name not in namespace(owner) and same(_read(owner, name), value):
                absent.append((namespace(owner), name))
            else:
                present.append((namespace(owner), name, value))
        for _, collection, before in self._collections.values():
            (plain if isinstance(before, list | dict) else rare).append((collection, before))
        self._holders, self._names, self._values = _columns(present, 3)
        self._lackers, self._absent = _columns(absent, 2)
        self._live, self._copies = _columns(plain, 2)
        self._objects, self._attributes, self._contents = _columns(slots, 3)
        self._rare, self._rare_copies = _columns(rare, 2)
        tensors = sorted(self._tensors.values(), key=lambda x: not isinstance(x[1], nn.Parameter))
        self._parameters = [x for _, x, _ in tensors if isinstance(x, nn.Parameter)]
        self._others = [x for _, x, _ in tensors[len(self._parameters) :]]
        self._marks = [mark for _, _, mark in tensors]


def _columns(rows: list[Any], count: int) -> list[list[Any]]:
    return [[row[n] for row in rows] for n in range(count)]


def _mark(tensor: Tensor) -> Any:
    """A parameter's storage is a Learner's, which checks it."""
    return tensor.requires_grad if isinstance(tensor, nn.Parameter) else tensor.data_ptr()


def _is_slot(owner: Any, name: str) -> bool:
    return namespace(owner) is None or inspect.ismemberdescriptor(getattr(type(owner), name, None))


def _read(owner: Any, name: str) -> Any:
    if _is_slot(owner, name):
        return getattr(owner, name, MISSING)
    return inherited(owner, name, namespace(owner).get(name, MISSING))
