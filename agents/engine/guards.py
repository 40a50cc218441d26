"""Checking before each replay that the Python values which it stands on are what they were."""

import inspect
from operator import attrgetter, contains, getitem
from typing import Any

from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from .footprint import MISSING, Footprint, hooks, inherited, namespace, same, unchanged

_TRAINS = attrgetter("requires_grad")


class Guards:
    """Compares each value with the first that it was shown, and never with a later one.

    Guards that share `firsts` share those values. So it does not matter that a resumed run records
    some function later than the first run did.
    """

    def __init__(self, firsts: dict[Any, Any]) -> None:
        self._firsts = firsts
        self._hooks: set[int] = set()
        self._trainable: dict[int, tuple[str, Tensor, bool]] = {}
        self._slots: dict[tuple[int, str], tuple[Any, str, Any]] = {}
        self._collections: dict[int, tuple[str, Any, Any]] = {}
        self._tensors: dict[int, tuple[str, Tensor, Any]] = {}
        self._probed: dict[int, tuple[Any, set[str]]] = {}
        """Namespaces, each with the names that it lacked and that the code may have asked for."""
        self._arrange()

    def add(self, footprint: Footprint) -> None:
        first = self._firsts.setdefault
        for owner, attributes in footprint.owners:
            _, earliest = first(("owner", id(owner)), (owner, attributes))
            if footprint.probes and (held := namespace(owner)) is not None:
                lacking = self._probed.setdefault(id(owner), (held, set()))[1]
                lacking |= footprint.names - earliest.keys()
            self._hooks.update(map(id, hooks(owner) if isinstance(owner, nn.Module) else ()))
        for key, (owner, name, _) in footprint.slots.items():
            value = self._firsts["owner", id(owner)][1].get(name, MISSING)
            self._slots.setdefault(key, (owner, name, inherited(owner, name, value)))
        for row in footprint.collections:
            self._collections[id(row[1])] = first(("collection", id(row[1])), row)
        for name, tensor, _ in footprint.tensors:
            self._tensors[id(tensor)] = first(("tensor", id(tensor)), (name, tensor, _mark(tensor)))
            if id(tensor) in footprint.asked_if_trained:
                self._trainable.setdefault(id(tensor), (name, tensor, tensor.requires_grad))
        self._arrange()
        self._next_hook = -1  # The next check is a full one.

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
        for held, lacking in self._probed.values():
            if appeared := lacking.intersection(held):
                return min(appeared)
        for name, collection, before in self._collections.values():
            if not unchanged(collection, before):
                return name
        for name, tensor, mark in self._tensors.values():
            if _mark(tensor) != mark:
                return f"a tensor in {name}"
        for name, tensor, trains in self._trainable.values():
            if tensor.requires_grad != trains:
                return f"a tensor in {name}"
        self._arrange()  # An equal value has moved to an instance, or another object has a hook.
        return None

    def _pass_quickly(self) -> bool:
        """The same check, with each loop inside Python's own C code."""
        return bool(
            RemovableHandle.next_id == self._next_hook
            and self._live == self._copies
            and [*map(getitem, self._holders, self._names)] == self._values
            and not any(map(contains, self._absent_from, self._absent_names))
            and (not self._parameters or [*map(_TRAINS, self._parameters)] == self._trains)
            and (
                not self._watched_tensors
                or [*map(Tensor.data_ptr, self._watched_tensors)] == self._addresses
            )
            and (not self._objects or [*map(getattr, self._objects, self._fields)] == self._held)
            and (not self._namespaces or [*map(len, self._namespaces)] == self._sizes)
            and (not self._rare or all(map(unchanged, self._rare, self._rare_copies)))
        )

    def _arrange(self) -> None:
        """Lay the values out in the lists that `_pass_quickly` compares."""
        present, absent, slots, plain, rare = ([] for _ in range(5))  # type: ignore[var-annotated]
        for owner, name, value in self._slots.values():
            if _is_slot(owner, name):
                slots.append((owner, name, value))
            elif name not in namespace(owner) and same(_read(owner, name), value):
                absent.append((namespace(owner), name))
            else:
                present.append((namespace(owner), name, value))
        for _, collection, before in self._collections.values():
            if id(collection) not in self._hooks or before:
                is_plain = isinstance(before, list | dict | set)
                (plain if is_plain else rare).append((collection, before))
        self._next_hook = RemovableHandle.next_id  # It moves whenever anything is given a hook.
        self._holders, self._names, self._values = _columns(present, 3)
        self._absent_from, self._absent_names = _columns(absent, 2)
        self._live, self._copies = _columns(plain, 2)
        self._objects, self._fields, self._held = _columns(slots, 3)
        self._rare, self._rare_copies = _columns(rare, 2)
        _, self._parameters, self._trains = _columns([*self._trainable.values()], 3)
        _, self._watched_tensors, marks = _columns([*self._tensors.values()], 3)
        self._addresses = [address for address, _ in marks]
        self._namespaces = [held for held, _ in self._probed.values()]
        self._sizes = [*map(len, self._namespaces)]


def _columns(rows: list[Any], count: int) -> list[list[Any]]:
    return [[row[n] for row in rows] for n in range(count)]


def _mark(tensor: Tensor) -> tuple[int, bool]:
    return tensor.data_ptr(), bool(tensor._backward_hooks)


def _is_slot(owner: Any, name: str) -> bool:
    return namespace(owner) is None or inspect.ismemberdescriptor(getattr(type(owner), name, None))


def _read(owner: Any, name: str) -> Any:
    if _is_slot(owner, name):
        return getattr(owner, name, MISSING)
    return inherited(owner, name, namespace(owner).get(name, MISSING))
