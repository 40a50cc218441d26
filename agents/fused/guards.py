"""Checking before each replay that the Python values which it stands on are what they were."""

import inspect
import operator
from typing import Any

from torch import Tensor, nn

from .footprint import MISSING, Footprint, inherited, namespace, same, unchanged

_ADDRESS, _TRAINS = Tensor.data_ptr, operator.attrgetter("requires_grad")


class Guards:
    """It keeps the first value that it is shown of each, so its verdict has no other history."""

    def __init__(self) -> None:
        self._slots: dict[tuple[int, str], tuple[Any, str, Any]] = {}
        self._collections: dict[int, tuple[str, Any, Any]] = {}
        self._tensors: dict[int, tuple[str, Tensor, int, bool]] = {}
        self._arrange()

    def add(self, footprint: Footprint) -> None:
        self._slots = footprint.slots | self._slots
        self._collections = {id(x[1]): x for x in footprint.collections} | self._collections
        tensors = {id(x): (name, x, _ADDRESS(x), _TRAINS(x)) for name, x, _ in footprint.tensors}
        self._tensors = tensors | self._tensors
        self._arrange()

    def changed(self) -> str | None:
        """The name of a value that differs."""
        if self._passes_quickly():
            return None
        for owner, name, value in self._slots.values():
            if not same(_read(owner, name), value):
                return name
        for name, collection, before in self._collections.values():
            if not unchanged(collection, before):
                return name
        for name, tensor, address, trains in self._tensors.values():
            if (_ADDRESS(tensor), _TRAINS(tensor)) != (address, trains):
                return f"a tensor in {name}"
        return None

    def _arrange(self) -> None:
        """Write the check as one expression, which is several times quicker than a loop."""
        terms: list[str] = []
        known: dict[str, Any] = {"read": _read, "unchanged": unchanged}
        labels: dict[int, str] = {}

        def label(value: Any) -> str:
            known[labels.setdefault(id(value), f"x{len(labels)}")] = value
            return labels[id(value)]

        def holds(place: str, value: Any) -> str:
            return f"{place} {'==' if type(value) in (int, float, str) else 'is'} {label(value)}"

        for owner, name, value in self._slots.values():
            if _is_slot(owner, name):
                terms.append(holds(f"read({label(owner)}, {label(name)})", value))
            elif value is MISSING:
                terms.append(f"{label(name)} not in {label(namespace(owner))}")
            elif inherited(owner, name, MISSING) is value:
                place = f"{label(namespace(owner))}.get({label(name)}, {label(value)})"
                terms.append(holds(place, value))
            else:
                terms.append(holds(f"{label(namespace(owner))}[{label(name)}]", value))
        for _, collection, before in self._collections.values():
            ours = label(collection)
            if not isinstance(before, list | dict):
                terms.append(f"unchanged({ours}, {label(before)})")
                continue
            terms.append(f"len({ours}) == {len(before)}" if before else f"not {ours}")
            for key in before if isinstance(before, dict) else range(len(before)):
                terms.append(holds(f"{ours}[{label(key)}]", before[key]))
        for _, tensor, address, trains in self._tensors.values():
            if isinstance(tensor, nn.Parameter):  # Their storage is a Learner's, which checks it.
                terms.append(f"{label(tensor)}.requires_grad is {trains}")
            else:
                terms.append(f"{label(tensor)}.data_ptr() == {address}")
        self._check = eval(f"lambda: {' and '.join(terms) or True}", known)

    def _passes_quickly(self) -> bool:
        try:
            return bool(self._check())
        except (LookupError, ValueError, RuntimeError):  # It has gone, or become an array.
            return False


def _is_slot(owner: Any, name: str) -> bool:
    return namespace(owner) is None or inspect.ismemberdescriptor(getattr(type(owner), name, None))


def _read(owner: Any, name: str) -> Any:
    if _is_slot(owner, name):
        return getattr(owner, name, MISSING)
    return inherited(owner, name, namespace(owner).get(name, MISSING))
