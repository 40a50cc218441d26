"""Saving the attributes that a subclass gives an agent, so that its run resumes exactly.

`_Capture` copies a value as plain data, in a dict whose one key names its kind. An empty dict
stands for what is left alone: code, open files, and what is saved elsewhere.
"""

import collections
import inspect
from collections.abc import Iterable, Mapping, MutableMapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..common.nested import list_leaves
from ..common.state import State

MAX_VALUES = 100_000
"""In one attribute. An array counts as one."""
_TOO_LARGE: State = {"too_large": True}
_MAX_DEPTH = 3
_SEQUENCES = {cls.__name__: cls for cls in (list, tuple, set, collections.deque)}


class Attributes:
    """Those of an agent's attributes that are not among the names of the `base` class."""

    def __init__(self, base: set[str]) -> None:
        self.base = base
        self.built: State = {}
        """Their values when the agent had just been built."""
        self.unrestored: list[str] = []

    def capture(self, agent: Any) -> State:
        elsewhere = [agent, *vars(agent.policy).values(), *map(vars(agent).get, self.base)]
        for learner in agent.learners.values():
            elsewhere += learner, learner.data, learner.online, learner.target
        found = {}
        for name in (name for name in vars(agent) if name not in self.base):
            try:
                found[name] = _Capture(elsewhere)(vars(agent)[name])
            except _UnrestorableError:
                found[name] = _TOO_LARGE
        return found

    def state(self, agent: Any) -> State:
        return _without_constants(self.capture(agent), self.built)

    def restore(self, agent: Any, state: State) -> None:
        self.unrestored = []
        for name in (name for name in state if name not in self.base):
            try:
                vars(agent)[name] = _put_back(state[name], vars(agent).get(name))
            except _UnrestorableError:
                self.unrestored.append(name)


class _UnrestorableError(ValueError):
    """The value was too large to save, or is an object that the new agent does not have yet."""


class _Capture:
    """Objects that are saved `elsewhere` are left out, and so are views of such tensors."""

    def __init__(self, elsewhere: Iterable[Any]) -> None:
        self.seen = {id(x): x for x in elsewhere}
        self.storages = {_address(x) for x in self.seen.values() if isinstance(x, Tensor)}
        self.count = 0

    def __call__(self, value: Any, depth: int = 0) -> State:
        self.count += 1
        if self.count > MAX_VALUES:
            raise _UnrestorableError
        if isinstance(value, np.ndarray | np.generic):
            return _numbers("array", value)
        if value is None or isinstance(value, int | float | str):
            return {"plain": value}
        if isinstance(value, Tensor):
            if value.layout != torch.strided or _address(value) in self.storages:
                return {}
            value = value.float() if value.dtype == torch.bfloat16 else value
            return _numbers("tensor", value.numpy(force=True))
        if id(value) in self.seen:
            return {}
        if not isinstance(value, tuple):
            self.seen[id(value)] = value
        if isinstance(value, np.random.Generator):
            return {"generator": value.bit_generator.state}
        if isinstance(value, torch.Generator):
            return {"generator": value.get_state().numpy()}
        if isinstance(value, nn.Module | torch.optim.Optimizer):
            return {"state_dict": self(value.state_dict())}
        if isinstance(value, Mapping):
            return {"dict": [[self(key), self(x, depth)] for key, x in value.items()]}
        for kind, cls in _SEQUENCES.items():
            if isinstance(value, cls):
                return {kind: [self(x, depth) for x in value]}
        is_code = inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value)
        if is_code or depth == _MAX_DEPTH or not hasattr(value, "__dict__"):
            return {}
        return {"object": {name: self(x, depth + 1) for name, x in vars(value).items()}}


def _without_constants(now: State, first: State) -> State:
    """Captured attributes, less those that hold no arrays and are as they were at `first`.

    Those are settings, which follow the code and stay out of the checkpoint.
    """
    kept: State = {}
    for name, saved in now.items():
        if "object" in saved and "object" in first.get(name, {}):
            fields = _without_constants(saved["object"], first[name]["object"])
            kept |= {name: {"object": fields}} if fields else {}
        elif saved and (_has_arrays(saved) or _has_arrays(was := first.get(name)) or saved != was):
            kept[name] = saved
    return kept


def _put_back(saved: State, value: Any = None) -> Any:
    """What `_Capture` saw. Where it can be, that is `value`, changed in place."""
    if not saved:
        return value
    ((kind, data),) = saved.items()
    if kind == "plain":
        return data
    if kind in ("tensor", "array"):
        return _put_numbers(kind, np.reshape(data["values"], data["shape"]).copy(), value)
    if kind in _SEQUENCES:
        return _put_items(_SEQUENCES[kind], data, value)
    if kind == "dict":
        value = value if isinstance(value, MutableMapping) else {}
        items = {(key := _put_back(k)): _put_back(x, value.get(key)) for k, x in data}
        value.clear()
        value.update(items)
    elif value is None or saved == _TOO_LARGE:
        raise _UnrestorableError
    elif kind == "object":
        vars(value).update({name: _put_back(x, vars(value).get(name)) for name, x in data.items()})
    elif kind == "state_dict":
        value.load_state_dict(_put_back(data, value.state_dict()))
    elif isinstance(value, torch.Generator):
        value.set_state(torch.tensor(data))
    else:
        value.bit_generator.state = data
    return value


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _has_arrays(saved: Any) -> bool:
    return any(isinstance(leaf, np.ndarray) for _, leaf in list_leaves(saved))


def _numbers(kind: str, array: Any) -> State:
    is_real = array.dtype.kind in "biuf"
    return {kind: {"shape": [*array.shape], "values": array.flatten()}} if is_real else {}


def _put_numbers(kind: str, array: np.ndarray, value: Any) -> Any:
    new: Any = torch.tensor(array) if kind == "tensor" else array[()]
    if isinstance(value, Tensor) and kind == "tensor":
        if value.shape != new.shape:
            return new.to(value.device)
        if not torch.equal(value, new := new.to(value)):  # An expanded constant cannot be written.
            value.detach().copy_(new)
        return value
    if isinstance(value, np.ndarray) and value.shape == new.shape and value.flags.writeable:
        value[...] = new
        return value
    return new


def _put_items(cls: Any, data: list[State], value: Any) -> Any:
    old = [*value] if isinstance(value, cls) else []
    items = [_put_back(x, *old[at : at + 1]) for at, x in enumerate(data)]
    if cls is tuple or not isinstance(value, cls):
        return getattr(value, "_make", cls)(items)
    value.clear()
    (value.update if cls is set else value.extend)(items)
    return value
