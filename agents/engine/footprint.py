"""The Python values that a function can reach, as they were before it ran.

Only attributes and globals whose names its code mentions are followed. A replay runs no Python, so
it is right only while these values stay as they are.
"""

import collections
import functools
import random
import sys
import types
from collections.abc import Iterable
from typing import Any

import numpy as np
from torch import Tensor, nn

MISSING: Any = object()
_LIBRARIES = {"torch", "numpy", "numba", "pydantic", "gymnasium", *sys.stdlib_module_names}
_PLAIN = (bool, int, float, str, bytes, type(None), np.generic, range)
_COLLECTIONS = (list, dict, set, collections.deque, np.ndarray)
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")


def is_library(module: Any) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


class Footprint:
    def __init__(self) -> None:
        self.names = {"forward", "__call__", "cell_contents"}
        self.slots: dict[tuple[int, str], tuple[Any, str, Any]] = {}
        """Each attribute or global that may be read: its owner, its name, and its value."""
        self.collections: list[tuple[str, Any, Any]] = []
        """Each with the name that led to it, and a copy."""
        self.tensors: list[tuple[str, Tensor, Tensor]] = []
        """Each with the name that led to it, and another view of its present storage."""
        self.asked_if_trained: set[int] = set()
        """The ids of the tensors whose `requires_grad` was read."""
        self.probes = False
        """Whether the code asks for attributes that may be missing, as `hasattr` does."""
        self.owners: list[tuple[Any, dict[str, Any]]] = []
        """Each with all of its attributes, whether or not they are mentioned."""
        self._generators: list[Any] = [(x, _generator_state(x)) for x in (random, np.random)]
        self._seen: dict[int, Any] = {}

    def learn(self, names: Iterable[str]) -> None:
        """Code that mentions `names` is about to run."""
        if new := set(names) - self.names:
            self.names |= new
            for owner, before in self.owners[:]:
                self._follow(owner, before, new)

    def visit_globals(self, namespace: dict[str, Any]) -> None:
        if id(namespace) not in self._seen:
            self._seen[id(namespace)] = namespace
            self._own(namespace)

    def visit(self, value: Any, name: str) -> None:
        if isinstance(value, _PLAIN) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, Tensor):
            self.tensors.append((name, value, value.data))
            self.visit(value._backward_hooks, name)
        elif isinstance(value, _GENERATORS):
            self._generators.append((value, _generator_state(value)))
        elif isinstance(value, types.ModuleType):
            if not is_library(value.__name__):
                self.visit_globals(vars(value))
        elif isinstance(value, type):
            for cls in value.__mro__[1:]:
                self.visit(cls, name)
            if not is_library(value.__module__):
                self._own(value)
        else:
            if isinstance(value, _COLLECTIONS):
                self.collections.append((name, value, _copy(value)))
            for inner in _contents(value):
                self.visit(inner, name)
            self.visit(type(value), name)
            if not isinstance(value, _COLLECTIONS) and (
                hasattr(value, "__dict__") or _attributes(value)
            ):
                self._own(value)

    def undo(self) -> str | None:
        """Put back whatever has changed, and say what the function did, if it did anything."""
        done = []
        for generator, state in self._generators:
            if repr(_generator_state(generator)) != repr(state):
                _set_generator_state(generator, state)
                done.append("draws from a Python or NumPy generator")
        for owner, before in self.owners:
            now = _attributes(owner)
            for name in sorted(now.keys() | before.keys(), key=str):
                old = before.get(name, MISSING)
                if now.get(name, MISSING) is not old and not str(name).startswith("__"):
                    _put(owner, name, old)
                    done.append(f"writes Python state ({name})")
        for name, collection, before in self.collections:
            if not unchanged(collection, before):
                _refill(collection, before)
                done.append(f"writes Python state ({name})")
        for name, tensor, view in self.tensors:
            if tensor.data_ptr() != view.data_ptr():
                tensor.data = view
                done.append(f"assigns to a tensor's .data ({name})")
        return done[0] if done else None

    def _own(self, owner: Any) -> None:
        self.owners.append((owner, before := _attributes(owner)))
        self._follow(owner, before, set(self.names))

    def _follow(self, owner: Any, before: dict[str, Any], names: set[str]) -> None:
        # An instance may come to hide its class's method or constant.
        bases = () if isinstance(owner, (type, dict)) else type(owner).__mro__
        hideable = {
            x for b in bases if not is_library(b.__module__) for x in names & vars(b).keys()
        }
        for name in hideable | (names & before.keys()):
            value = before.get(name, MISSING)
            if isinstance(value, types.ModuleType) and is_library(value.__name__):
                continue
            if value is not MISSING or name in hideable:
                self.slots[id(owner), name] = owner, name, inherited(owner, name, value)
            if value is not MISSING:
                self.visit(value, name)


def hooks(module: nn.Module) -> list[dict[int, Any]]:
    return [vars(module)[key] for key in _HOOKS]


def inherited(owner: Any, name: str, value: Any) -> Any:
    """`value`, or where that is missing, the class's constant of that name."""
    constant = getattr(type(owner), name, MISSING)
    return constant if value is MISSING and isinstance(constant, _PLAIN) else value


def same(a: Any, b: Any) -> bool:
    return a is b or (isinstance(a, _PLAIN) and type(a) is type(b) and bool(a == b))


def unchanged(collection: Any, before: Any) -> bool:
    if isinstance(collection, np.ndarray):
        return bool(collection.tobytes() == before.tobytes())
    if isinstance(collection, set):
        return bool(collection == before)
    now, then = (list(_items(x)) for x in (collection, before))
    return len(now) == len(then) and all(map(same, now, then))


def namespace(owner: Any) -> Any:
    """The live mapping that holds an owner's attributes, if there is one."""
    return owner if type(owner) is dict else getattr(owner, "__dict__", None)


def _items(collection: Any) -> Iterable[Any]:
    return [*collection, *collection.values()] if isinstance(collection, dict) else collection


def _copy(collection: Any) -> Any:
    return dict(collection) if isinstance(collection, dict) else collection.copy()


def _refill(collection: Any, before: Any) -> None:
    if isinstance(collection, np.ndarray):
        collection[...] = before
    else:
        collection.clear()
        (collection.update if isinstance(collection, dict | set) else collection.extend)(before)


def _contents(value: Any) -> list[Any]:
    """What it holds, whatever names are mentioned."""
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list | tuple | collections.deque):
        return list(value)
    if isinstance(value, nn.Module):
        parts = (vars(value)[key] for key in ("_modules", "_parameters", "_buffers"))
        # A container may be filled later, but torch's layers never look in their empty ones.
        origin = type(value).__module__
        is_layer = origin.startswith("torch.nn.modules.") and not origin.endswith(".container")
        return [*(filter(None, parts) if is_layer else parts), *hooks(value)]
    if isinstance(value, types.MethodType):
        return [value.__self__, value.__func__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.FunctionType) and not is_library(value.__globals__.get("__name__")):
        return [value.__defaults__, value.__kwdefaults__, *(value.__closure__ or ())]
    if isinstance(value, types.FunctionType | staticmethod | classmethod):
        return [getattr(value, "__wrapped__", None)]
    return [value.fget] if isinstance(value, property) else []


def _attributes(owner: Any) -> dict[str, Any]:
    if isinstance(owner, types.CellType):
        return {} if owner == types.CellType() else {"cell_contents": owner.cell_contents}
    slots = [] if isinstance(owner, type) else getattr(type(owner), "__slots__", [])
    found = {name: getattr(owner, name, MISSING) for name in slots if not name.startswith("__")}
    return found | dict(namespace(owner) or {})


def _put(owner: Any, name: str, value: Any) -> None:
    if type(held := namespace(owner)) is dict:
        held.pop(name) if value is MISSING else held.update({name: value})
    else:
        delattr(owner, name) if value is MISSING else setattr(owner, name, value)


def _generator_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if hasattr(generator, "getstate"):
        return generator.getstate()
    kind, keys, *rest = generator.get_state()
    return kind, keys.tolist(), *rest


def _set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if hasattr(generator, "setstate") else generator.set_state)(state)
