"""Saving what a subclass has changed in an agent since `build`, so that its run resumes exactly.

A *node* describes a value as plain data: its class as `kind`, its own `value`, and its items and
attributes as `parts`, which are nodes too. Restoring puts back what it can, describes the agent
again, and names whatever still differs.
"""

import argparse
import collections
import contextlib
import copy
import enum
import functools
import inspect
import io
import pickle
import random
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor, nn

from ..common.nested import attributes_of
from ..common.state import State

MAX_VALUES = 100_000
"""In one attribute of the agent. An array counts as one."""
_ABSENT, _UNKNOWN = {"kind": "absent"}, {"kind": "unknown"}
_MISSING: Any = object()
_CONTAINERS = list, tuple, set, frozenset, dict, collections.deque
_NAMESPACES = types.SimpleNamespace, argparse.Namespace, collections.UserDict
_CODE = types.FunctionType, types.MethodType, types.BuiltinMethodType, type, types.ModuleType
_HIDDEN = {
    Tensor: ("requires_grad", "grad"),
    collections.deque: ("maxlen",),
    collections.defaultdict: ("default_factory",),
    np.random.Generator: ("bit_generator",),
    np.random.BitGenerator: ("state",),
    functools.partial: ("func", "args", "keywords"),
    types.FunctionType: ("__closure__",),
    types.CellType: ("cell_contents",),
    types.MethodType: ("__self__",),
    types.BuiltinMethodType: ("__self__",),
}
"""The attributes that `vars` does not show."""
_ACCESSORS = {
    random.Random: ("getstate", "setstate"),
    np.random.RandomState: ("get_state", "set_state"),
    torch.Generator: ("get_state", "set_state"),
    torch.optim.Optimizer: ("state_dict", "load_state_dict"),
}
_GENERATORS = random.Random, np.random.RandomState, np.random.BitGenerator
"""Like arrays, they are saved whole, since `build` may give them other values each time."""
_IN_PLACE = nn.Module, *_ACCESSORS, *_CODE, types.CellType
"""Others are tied to such an object's tensors or cells, so a copy cannot take its place."""
_OF_MODULE = vars(nn.Module()).keys() - {"training"}
_OF_POLICY = {
    "encode", "encode_action", "forward", "history_step", "carried", "scale", "choices",
    "observation_space", "action_space",
}  # fmt: skip


class Attributes:
    """All that can be reached from an agent's attributes, but for those saved `elsewhere`."""

    def __init__(self, elsewhere: set[str]) -> None:
        self.elsewhere = elsewhere
        self.unrestored: list[str] = []
        self._originals: list[Any] = []

    def remember(self, agent: Any) -> None:
        """Take the agent as just built."""
        walk = _Walk(agent, self.elsewhere, [])
        self._built, self._originals = walk.describe(agent), walk.replaceable

    def state(self, agent: Any) -> State:
        """Arrays, and what has changed. The rest are settings, which follow the code."""
        now = self._walk(agent).describe(agent)
        return _changes(now, self._built, with_arrays=True) or {**now, "parts": {}}

    def restore(self, agent: Any, state: State) -> None:
        self.unrestored = []
        if not state:  # An earlier release saved it.
            return
        walk, wanted = self._walk(agent), _overlay(self._built, state)
        if changes := _changes(wanted, walk.describe(agent)):
            walk.put_parts(agent, changes["parts"])
            if left := _changes(wanted, now := self._walk(agent).describe(agent)):
                self.unrestored = [name[1:] for name in _names(left, now)]

    @contextlib.contextmanager
    def kept(self, agent: Any) -> Iterator[None]:
        """Undo what an update inside changes. For speed, stock networks are passed over."""
        stock = [
            network
            for learner in agent.learners.values()
            for network in (learner.online, learner.target)
            if all(type(x).__module__.startswith(("torch.", "relive.")) for x in network.modules())
        ]
        before = self._walk(agent, stock).describe(agent)
        yield
        walk = self._walk(agent, stock)
        walk.put_parts(agent, _changes(before, walk.describe(agent)).get("parts", {}))

    def _walk(self, agent: Any, passed_over: Iterable[Any] = ()) -> "_Walk":
        walk = _Walk(agent, self.elsewhere, self._originals)
        walk.paths |= {id(x): ("", x) for x in passed_over}
        return walk


class _Walk:
    """One pass over an agent. Each object is described once, and after that by its path."""

    def __init__(self, agent: Any, elsewhere: set[str], originals: list[Any]) -> None:
        self.originals, self.replaceable, self.count = {*map(id, originals)}, list[Any](), 0
        self.skipped = {id(agent): elsewhere, id(agent.policy): _OF_POLICY}
        self.skipped[id(agent.explorer)] = {*agent.explorer.state()}
        self.paths = {id(agent): ("", agent)}
        for owner in agent, agent.policy:
            for name in self.skipped[id(owner)] & vars(owner).keys():
                self.paths[id(vars(owner)[name])] = name, vars(owner)[name]
        self.storages, self.in_place = set[int](), (*_IN_PLACE, *map(type, agent.learners.values()))
        for x in agent.learners.values():
            self.skipped[id(x)] = {"_steps", "parameters"}
            self.storages |= {*map(_address, (x.data, *x.online.buffers(), *x.target.buffers()))}

    def describe(self, x: Any, path: str = "", in_place: bool = False) -> State:
        self.count += 1
        if self.count > MAX_VALUES:
            raise RecursionError
        if x is None or type(x) in (bool, int, float, str):
            return {"value": x}
        node: State = {"kind": _name(type(x)) if path else "agent"}
        if isinstance(x, enum.Enum | bytes):
            return node | {"value": x.hex() if isinstance(x, bytes) else x.name}
        if isinstance(x, Tensor) and x.layout == torch.strided and _address(x) in self.storages:
            node["kind"] = "learned"
        elif isinstance(x, np.ndarray | np.generic | Tensor):
            node |= _numbers(x)
        elif isinstance(x, _CODE):
            node["value"] = getattr(x, "__qualname__", None)
        elif not isinstance(x, tuple) and (first := self.paths.get(id(x), (path,))[0]) != path:
            return {"kind": "the same as", "value": first}
        elif isinstance(x, _CONTAINERS):
            node["value"] = len(x)
        elif isinstance(x, nn.Module):
            node["value"] = sum(len(vars(x).get(key, ())) for key in _OF_MODULE if "hooks" in key)
        elif isinstance(x, Iterator) and not isinstance(x, io.IOBase) and not attributes_of(x):
            return _UNKNOWN
        if not (parts := self._parts(x)) and "value" not in node:
            return node | {"value": _digest(x)}
        node |= {"generator": True} if isinstance(x, _GENERATORS) else {}
        in_place |= isinstance(x, self.in_place) or (isinstance(x, Tensor) and x.requires_grad)
        if path and not in_place:
            self.replaceable.append(x)
            node |= {} if id(x) in self.originals else {"replaced": True}
        for name, part in parts.items():  # The shortest path to an object is its own.
            self.paths.setdefault(id(part), (f"{path}.{name}", part))
        node["parts"] = {}
        for name, part in parts.items():
            try:
                self.count *= bool(path)
                node["parts"][name] = self.describe(part, f"{path}.{name}", in_place)
            except RecursionError:
                if path:
                    raise
                digest = _digest(part)
                node["parts"][name] = {"kind": "too large", "value": digest} if digest else _UNKNOWN
        return node

    def put_parts(self, owner: Any, nodes: State) -> None:
        parts = self._parts(owner)
        for name in (x for x in nodes if not (x.isdigit() and isinstance(owner, _CONTAINERS))):
            with contextlib.suppress(Exception):  # The next description shows what has failed.
                _assign(owner, name, self._put_back(nodes[name], parts.get(name, _MISSING)))

    def _put_back(self, node: State, x: Any) -> Any:
        """The value that `node` describes. Where it can be, that is `x`, changed in place."""
        if "kind" not in node:
            return node["value"]
        if node.get("replaced") and id(x) in self.originals:  # It may be a shared constant.
            x = x.clone() if isinstance(x, Tensor) else copy.copy(x)
        cls = type(x) if _name(type(x)) == node["kind"] else _imported_class(node["kind"])
        if issubclass(cls, enum.Enum):
            return cls[node["value"]]
        if cls is bytes:
            return bytes.fromhex(node["value"])
        if "shape" in node:
            x = _put_numbers(cls, np.reshape(node["value"], node["shape"]).copy(), x)
        elif issubclass(cls, _CONTAINERS):
            x = self._put_items(cls, node, x if type(x) is cls else _MISSING)
        if x is _MISSING:
            raise LookupError(node["kind"])
        if type(x) is cls or node["kind"] == "learned":
            self.put_parts(x, node.get("parts", {}))
        return x

    def _put_items(self, cls: Any, node: State, x: Any) -> Any:
        nodes, old = node["parts"], {} if x is _MISSING else self._parts(x)
        places = map(str, range(node["value"] * (1 + issubclass(cls, dict))))
        items: Any = [
            self._put_back(nodes[at], old.get(at, _MISSING)) if at in nodes else old[at]
            for at in places
        ]
        if hasattr(cls, "_make"):
            return cls._make(items)
        if x is _MISSING and cls.__module__ not in ("builtins", "collections"):
            return x
        items = dict(zip(items[::2], items[1::2], strict=True)) if issubclass(cls, dict) else items
        if issubclass(cls, tuple | frozenset):
            return cls(items)
        if "maxlen" in nodes and nodes["maxlen"]["value"] != old.get("maxlen", _MISSING):
            return cls(items, nodes["maxlen"]["value"])
        x = cls() if x is _MISSING else x
        x.clear()
        (x.update if isinstance(x, dict | set) else x.extend)(items)
        return x

    def _parts(self, x: Any) -> dict[str, Any]:
        """Attributes by name, and items by position. A dict's keys and values alternate."""
        found, (is_open, hidden, accessors) = dict[str, Any](), _layout(x.__class__)
        if isinstance(x, _CONTAINERS):
            if len(x) > MAX_VALUES:
                raise RecursionError
            items = [y for pair in x.items() for y in pair] if isinstance(x, dict) else x
            items = sorted(x, key=repr) if isinstance(x, set | frozenset) else items
            found = {str(at): item for at, item in enumerate(items)}
        own = attributes_of(x) if is_open else {}
        if isinstance(x, nn.Module):
            own = {key: y for key, y in own.items() if key not in _OF_MODULE}
            own.update([*x._parameters.items(), *x._buffers.items(), *x._modules.items()])
        elif isinstance(x, torch.optim.Optimizer):
            own = {
                k: y for k, y in own.items() if k[0] != "_" and k not in ("state", "param_groups")
            }
        skipped = self.skipped.get(id(x), ())
        found |= {k: y for k, y in own.items() if k not in skipped and not k.startswith("__")}
        source = x.detach() if isinstance(x, Tensor) and not x.is_leaf else x
        with contextlib.suppress(ValueError, NotImplementedError):  # An empty cell, SystemRandom.
            found |= {name: getattr(source, name) for name in hidden}
            found |= {setter: getattr(x, getter)() for getter, setter in accessors}
        return found


@functools.cache
def _layout(cls: Any) -> tuple[bool, list[str], list[tuple[str, str]]]:
    """Whether to look at a class's attributes, its hidden ones, and the methods for its state.

    Python's own objects, such as files, loggers and threads, are left closed.
    """
    is_pythons = cls.__module__.partition(".")[0] in sys.stdlib_module_names - {"abc"}
    is_open = issubclass(cls, _NAMESPACES) or not (is_pythons or issubclass(cls, (*_CODE, Tensor)))
    hidden = [name for base, names in _HIDDEN.items() if issubclass(cls, base) for name in names]
    return is_open, hidden, [pair for base, pair in _ACCESSORS.items() if issubclass(cls, base)]


def _assign(owner: Any, name: str, value: Any) -> None:
    _, hidden, accessors = _layout(owner.__class__)
    if any(name == setter for _, setter in accessors):
        getattr(owner, name)(value)
    elif isinstance(owner, nn.Module) or name in hidden:
        setattr(owner, name, value)
    else:  # Past the __setattr__ of a frozen class.
        object.__setattr__(owner, name, value)


def _is_alike(a: State, b: State) -> bool:
    """Whether two nodes are equal, apart from their parts."""
    x, y = a.get("value"), b.get("value")
    if a.get("kind") != b.get("kind") or a.get("kind") == "unknown" or type(x) is not type(y):
        return False
    if isinstance(x, np.ndarray) and isinstance(y, np.ndarray):
        return (a["shape"], x.dtype, x.tobytes()) == (b["shape"], y.dtype, y.tobytes())
    return bool(x == y or (x != x and y != y))


def _changes(new: State, old: State, with_arrays: bool = False) -> State:
    """`new`, less the parts that are as in `old`. Empty if nothing differs."""
    if (with_arrays and ("shape" in new or "generator" in new)) or not _is_alike(new, old):
        return new
    ours, theirs = new.get("parts", {}), old.get("parts", {})
    parts = {
        name: changed
        for name in ours | theirs
        if (changed := _changes(ours.get(name, _ABSENT), theirs.get(name, _ABSENT), with_arrays))
    }
    return new | {"parts": parts} if parts else {}


def _overlay(old: State, changes: State) -> State:
    """The reverse of `_changes`."""
    if "parts" not in changes or not _is_alike(old, changes):
        return changes
    parts = old.get("parts", {})
    changed = {name: _overlay(parts.get(name, _ABSENT), x) for name, x in changes["parts"].items()}
    return changes | {"parts": parts | changed}


def _names(changes: State, old: State) -> list[str]:
    """The paths to the `changes`, as far as the first container."""
    if not _is_alike(changes, old) or any(map(str.isdigit, changes["parts"])):
        return [""]
    return [
        f".{name}{rest}"
        for name, part in changes["parts"].items()
        for rest in _names(part, old["parts"].get(name, _ABSENT))
    ]


def _name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def _imported_class(name: str) -> Any:
    """The class of that name, or else that of None. A saved file gets nothing imported."""
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for step in path.split("."):
        found = inspect.getattr_static(found, step, None)
    return found if isinstance(found, type) else types.NoneType


def _digest(x: Any) -> str | None:
    """Shows that a value has changed, where it cannot be saved."""
    with contextlib.suppress(Exception):
        return xxhash.xxh64_hexdigest(pickle.dumps(x))
    return None


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _numbers(x: Any) -> State:
    array = x
    if isinstance(x, Tensor) and x.layout == torch.strided:
        array = (x.float() if x.dtype == torch.bfloat16 else x).numpy(force=True)
    if isinstance(array, Tensor) or array.dtype.kind not in "biuf":
        return {"value": _digest(x)}
    return {"shape": [*array.shape], "value": array.flatten()}


def _put_numbers(cls: type, array: np.ndarray, x: Any) -> Any:
    if not issubclass(cls, Tensor):
        fits = isinstance(x, np.ndarray) and (x.shape, x.dtype) == (array.shape, array.dtype)
        if not (fits and x.flags.writeable):
            return array[()] if issubclass(cls, np.generic) else array
        x[...] = array
        return x
    new = torch.tensor(array, device=x.device if isinstance(x, Tensor) else None)
    if isinstance(x, Tensor) and x.shape == new.shape and x.dtype in (new.dtype, torch.bfloat16):
        x.detach().copy_(new)
        return x
    return new
