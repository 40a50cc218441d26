"""The attributes that a recorded function reads, and undoing its Python side effects.

This is a cheap early warning, and no proof: what it does not see is left to the engine's audits.
"""

import contextlib
import dis
import functools
import pickle
import random
import sys
import types
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import starmap
from operator import attrgetter, call, is_
from typing import Any

import numpy as np
from torch import Tensor, nn

from ...common.nested import attributes_of
from .recording import UnrecordableError

_MISSING: Any = object()
_LIBRARIES = {"torch", "numpy", "numba", "pydantic", "gymnasium", *sys.stdlib_module_names}
_PLAIN = (bool, int, float, str, bytes, type(None), np.generic, range)
_CONTAINERS = (list, dict, set, deque, np.ndarray)
_GLOBAL_OPCODES = {dis.opmap["LOAD_GLOBAL"], dis.opmap["STORE_GLOBAL"]}
_GENERATORS = (random.Random, np.random.BitGenerator, np.random.RandomState)


def is_library(module: Any) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


class Snapshot:
    """Shallow copies of some objects, containers and random generators."""

    def __init__(self, named: Iterable[tuple[str, Any]]) -> None:
        self.copies = [(name, x, _contents(x)) for name, x in named]

    def restore(self) -> str | None:
        """Undo all changes. Returns a description of the first, if there was any."""
        done = []
        for name, x, before in self.copies:
            now = _contents(x)
            for key in _differences(before, now):
                _put_back(x, key, before)
                if isinstance(x, _GENERATORS) or x is random or x is np.random:
                    done.append("draws from a Python or NumPy generator")
                else:
                    done.append(f"writes Python state ({key if isinstance(key, str) else name})")
        return done[0] if done else None


class _Watch:
    """The attributes and containers that one function has read, with their recorded values."""

    def __init__(self) -> None:
        self.owner_of: dict[tuple[int, str], Any] = {}
        self.containers: dict[int, Any] = {}
        self.remember({})

    def remember(self, named: dict[int, tuple[str, Any]]) -> None:
        found = [(x, name, getattr(x, name, _MISSING)) for (_, name), x in self.owner_of.items()]
        self._attributes, names = found, defaultdict[int, list[str]](list)
        self._absent = [(x, name) for x, name, value in found if value is _MISSING]
        for x, name, value in found:
            names[id(x)] += [name] * (value is not _MISSING)
        # One getter for all of an object's attributes takes half the time of one for each.
        self._getters = [attrgetter(*own) for own in names.values() if own]
        self._owners = [self.owner_of[key, own[0]] for key, own in names.items() if own]
        self._values = [*map(call, self._getters, self._owners)]
        held = [*self.containers.values()]
        self._arrays = [x for x in held if isinstance(x, np.ndarray)]
        others = [x for x in held if not isinstance(x, np.ndarray)]
        self._live, self._empty = [x for x in others if x], [x for x in others if not x]
        self._copies = [x.copy() for x in self._live]
        self._bytes = [x.tobytes() for x in self._arrays]
        self._recorded = Snapshot(named[id(x)] for x in held)

    def changed(self) -> str | None:
        """A value that has changed since the recording, if any has. Replays check it first."""
        try:
            if (
                [*map(call, self._getters, self._owners)] == self._values
                and self._live == self._copies
                and not any(self._empty)
                and not (self._absent and any(starmap(hasattr, self._absent)))
                and not (self._arrays and [x.tobytes() for x in self._arrays] != self._bytes)
            ):
                return None
        except (AttributeError, ValueError, RuntimeError):  # One is gone, or is another array.
            pass
        for owner, name, value in self._attributes:
            if not _equal(getattr(owner, name, _MISSING), value):
                return name
        copies = self._recorded.copies
        return next((name for name, x, old in copies if _differences(old, _contents(x))), None)

    def put_back(self) -> None:
        self._recorded.restore()
        for owner, name, value in self._attributes:
            if not _equal(getattr(owner, name, _MISSING), value):
                with contextlib.suppress(AttributeError):  # Its class has gained it.
                    _put_back(owner, name, {name: value})


class Reads:
    """The attributes that functions have read, each with its value when it was recorded."""

    def __init__(self) -> None:
        self.objects: dict[int, tuple[str, Any]] = {id(x): ("", x) for x in (random, np.random)}
        """The mutable objects that they have reached, each with the name that led to it."""
        self._watches: dict[Any, _Watch] = {}

    @contextlib.contextmanager
    def noting(self, function: Any, snapshot: Snapshot) -> Iterator[None]:
        """Note what is read inside. `snapshot` gains each object before that can be written."""
        self._snapshot, self._followed, self._busy = snapshot, dict[int, Any](), True
        self._watch = self._watches.setdefault(function, _Watch())
        with contextlib.ExitStack() as self._patches:
            self._follow(function, function.__name__)
            self._busy = False
            yield

    def note_globals(self, frame: types.FrameType) -> None:
        """Note what a frame's code names in its module, and in the modules and classes it names."""
        code, home = frame.f_code, sys.modules.get(frame.f_globals.get("__name__", ""))
        named = (frame.f_globals.get(x, sys.modules.get(x)) for x in code.co_names)
        for scope in (home, *named):
            if isinstance(scope, types.ModuleType | type) and not is_library(_module_of(scope)):
                names = _global_names(code) if scope is home else code.co_names
                for name in sorted(vars(self._keep(scope, "")).keys() & names):
                    self.note(scope, name, vars(scope)[name])

    def note(self, owner: Any, name: str, value: Any) -> None:
        """Note that the function has read `owner.name`."""
        if self._busy or name == "__class__":
            return
        self._busy = True
        try:
            # Looking at all of a layer's private attributes before each replay would cost too much.
            if not isinstance(owner, nn.Module) or (name[0] != "_" and name in vars(owner)):
                if not isinstance(value, types.ModuleType | type):
                    self._watch.owner_of[id(owner), name] = owner
                self._follow(value, name)
        finally:
            self._busy = False

    def note_gradients(self, used: Iterable[Tensor]) -> None:
        """Note that it matters whether these tensors require gradients."""
        for x in used:
            if not self._busy and isinstance(x, nn.Parameter) and id(x) in self.objects:
                self._watch.owner_of[id(x), "requires_grad"] = x

    def remember(self, function: Any) -> None:
        """Take the present values as those that the function's tapes were recorded with."""
        self._watches[function].remember(self.objects)

    def changed(self, function: Any = None) -> str | None:
        """The name of a value that is not the recorded one, of a known function or else of any."""
        if watch := self._watches.get(function):
            return watch.changed()
        return next(filter(None, map(_Watch.changed, self._watches.values())), None)

    @contextlib.contextmanager
    def as_recorded(self) -> Iterator[None]:
        """Inside, the attributes and containers have their recorded values again."""
        present = Snapshot(self.objects.values())
        try:
            for watch in self._watches.values():
                watch.put_back()
            yield
        finally:
            present.restore()

    def _follow(self, value: Any, name: str) -> None:
        """Prepare to note what is read from a value that the function has reached."""
        if isinstance(value, (*_PLAIN, types.ModuleType)) or id(value) in self._followed:
            return
        self._followed[id(value)], inner = value, list[Any]()
        if isinstance(value, Iterator):
            raise UnrecordableError(f"reads an iterator ({name}), which a replay would not advance")
        if isinstance(value, types.MethodType):
            inner = [value.__self__, value.__func__]
        elif isinstance(value, functools.partial):
            inner = [value.func, value.args, value.keywords]
        elif isinstance(value, types.FunctionType):
            theirs = is_library(value.__globals__.get("__name__"))
            own = [value.__defaults__, *(value.__closure__ or ())]
            inner = [getattr(value, "__wrapped__", None)] if theirs else own
        elif isinstance(value, type):
            for cls in value.__mro__:
                if not is_library(cls.__module__):
                    self._keep(cls, name)
        elif isinstance(value, (np.random.Generator, *_GENERATORS)):
            self._keep(getattr(value, "bit_generator", value), name)
        elif isinstance(value, (*_CONTAINERS, tuple, frozenset)):
            if isinstance(value, _CONTAINERS):
                self._watch.containers[id(value)] = self._keep(value, name)
            if not isinstance(value, np.ndarray):
                inner = [*(value.values() if isinstance(value, dict) else value)]
        elif isinstance(value, nn.Parameter):
            self._keep(value, name)
        elif isinstance(value, types.CellType):
            held = _contents(self._keep(value, name))
            self._watch.owner_of |= {(id(value), key): value for key in held}
            inner = [*held.values()]
        elif isinstance(value, types.SimpleNamespace):
            inner = [vars(value)]
        elif not isinstance(value, Tensor) and (hasattr(value, "__dict__") or _contents(value)):
            self._intercept(type(self._keep(value, name)))
            inner = [type(value)]
            if isinstance(value, nn.Module):
                self._keep(value._buffers, name)
                inner += filter(None, (value._modules, value._parameters, value._buffers))
                inner += value._forward_pre_hooks, value._forward_hooks
        for x in inner:
            self._follow(x, name)

    def _keep(self, value: Any, name: str) -> Any:
        """Include a mutable object in this snapshot and all later ones."""
        if id(value) not in self.objects:
            self.objects[id(value)] = name, value
            self._snapshot.copies.append((name, value, _contents(value)))
        return value

    def _intercept(self, cls: Any) -> None:
        """Until `noting` ends, note what is read from those instances that have been followed."""
        usual = cls.__getattribute__

        def read(owner: Any, name: str) -> Any:
            value = _MISSING
            try:
                return (value := usual(owner, name))
            finally:
                computed = isinstance(getattr(cls, name, None), property)
                if id(owner) in self._followed and not computed:
                    self.note(owner, name, value)

        if "__getattribute__" not in vars(cls):
            with contextlib.suppress(TypeError):  # A compiled class is left to the audits.
                cls.__getattribute__ = read
                self._patches.callback(delattr, cls, "__getattribute__")


@functools.cache
def _global_names(code: types.CodeType) -> set[str]:
    return {step.argval for step in dis.get_instructions(code) if step.opcode in _GLOBAL_OPCODES}


def _module_of(scope: Any) -> str:
    return str(scope.__module__ if isinstance(scope, type) else scope.__name__)


def _equal(a: Any, b: Any) -> bool:
    try:
        return bool((a,) == (b,))
    except (ValueError, RuntimeError):  # One array or tensor has replaced another.
        return False


def _differences(before: dict[Any, Any], now: dict[Any, Any]) -> list[Any]:
    """The keys whose values differ, but for Python's own, such as a module's warning registry."""
    if before.keys() == now.keys() and all(map(is_, before.values(), now.values())):
        return []

    def differs(old: Any, new: Any) -> bool:
        return old is not new and not (isinstance(old, _PLAIN) and _equal(old, new))

    keys = (key for key in before | now if not str(key).startswith("__"))
    return [key for key in keys if differs(before.get(key, _MISSING), now.get(key, _MISSING))]


def _contents(x: Any) -> dict[Any, Any]:
    """A shallow copy: a container's items, an object's attributes, or a generator's state."""
    if isinstance(x, dict | nn.Module):
        return dict(x if isinstance(x, dict) else vars(x))
    if isinstance(x, Tensor):
        return {"requires_grad": x.requires_grad}
    if isinstance(x, (list, set, deque)):
        return dict(enumerate(x))
    if isinstance(x, np.ndarray):
        return {0: x.tobytes()}
    if isinstance(x, np.random.BitGenerator):
        return {0: pickle.dumps(x.state)}
    if isinstance(x, _GENERATORS) or x is random or x is np.random:
        generator: Any = x
        return {0: pickle.dumps(x.getstate() if hasattr(x, "getstate") else generator.get_state())}
    if isinstance(x, types.CellType):
        return {} if x == types.CellType() else {"cell_contents": x.cell_contents}
    return attributes_of(x)


def _put_back(x: Any, key: Any, before: dict[Any, Any]) -> None:
    """Restore one key of `_contents(x)`, or else all of them."""
    value = before.get(key, _MISSING)
    if isinstance(x, _CONTAINERS) and not isinstance(x, np.ndarray):
        x.clear()
        refill = x.update if isinstance(x, dict | set) else x.extend
        refill(before if isinstance(x, dict) else before.values())
    elif isinstance(x, np.ndarray):
        x[...] = np.frombuffer(value, x.dtype).reshape(x.shape)
    elif isinstance(x, np.random.BitGenerator):
        x.state = pickle.loads(value)
    elif key == 0:
        (x.setstate if hasattr(x, "setstate") else x.set_state)(pickle.loads(value))
    else:  # Past any __setattr__ of the class, which may refuse or validate.
        base: Any = type if isinstance(x, type) else object
        base.__delattr__(x, key) if value is _MISSING else base.__setattr__(x, key, value)
