"""Listing the operations that torch carries out, backward pass included."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from ...common.nested import list_leaves, map_leaves

aten = torch.ops.aten
TAKES_A_NUMBER = "takes a number out of a tensor, as .item(), float() and `if` do"
_LIFT, _ZEROS = aten.lift_fresh.default, aten._efficientzerotensor.default


class UnrecordableError(Exception):
    """A replay could not stand for this code. The message follows the function's name."""


class Call(NamedTuple):
    operation: Any
    args: Any
    kwargs: dict[str, Any]
    out: Any


def storage_id(tensor: Tensor) -> int:
    """The identity of the storage that a tensor views, for as long as that is alive."""
    return int(tensor.untyped_storage()._cdata)


def tensors(tree: Any) -> Iterator[Tensor]:
    return (leaf for _, leaf in list_leaves(tree) if isinstance(leaf, Tensor))


def map_tensors(function: Any, tree: Any) -> Any:
    return map_leaves(lambda leaf: function(leaf) if isinstance(leaf, Tensor) else leaf, tree)


class Trace(NamedTuple):
    """What an audit compares: operations, their arguments, and tensors made from Python data."""

    operations: list[Any]
    constants: list[Tensor]

    def matches(self, other: "Trace") -> bool:
        return self.operations == other.operations and all(
            a.shape == b.shape and a.dtype == b.dtype and a.allclose(b, 0, 0, equal_nan=True)
            for a, b in zip(self.constants, other.constants, strict=True)
        )


class Recorder(TorchDispatchMode):
    """Runs each operation that computes something, and adds it to `trace` and `calls`."""

    def __init__(
        self, temporaries: set[int], inputs: Iterable[Tensor] = (), for_tape: bool = True
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.trace, self.for_tape = Trace([], []), for_tape
        self.calls: list[Call] = []
        self.temporaries = temporaries
        """Gains the storage ids of the tensors that operations create."""
        self.refusal: UnrecordableError | None = None
        """Kept as well as raised, since the function might catch it."""
        self._labels = {storage_id(x): ~n for n, x in enumerate(inputs)}
        """For each storage its order of appearance, or its address if it outlives the call."""
        self._originals: list[tuple[Any, Any]] = []
        self._generators: list[tuple[torch.Generator, Tensor]] = []
        self._borrowed: set[int] = set()
        """The storages of NumPy arrays, which the function may have made afresh."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or torch would import its compiler, which takes over a second.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is _LIFT:
            func = self._lift(args[0])
        elif func is _ZEROS:
            func = aten.zeros.default  # Second derivatives make zeros that have no storage.
        if func.is_view:
            return func(*args, **kwargs)
        writes, refusal = _classify(func)
        if refusal and (func is not aten.index.Tensor or _is_mask(args[1])):
            self.refuse(refusal)
        if writes and self._borrowed & {*map(storage_id, tensors(kwargs.get("out", args[:1])))}:
            self.refuse("writes to a NumPy array through a tensor")
        entry = func, self.describe(args), kwargs and self.describe(kwargs)
        out = func(*args, **kwargs)
        if isinstance(out, (int, float)) and func is not aten.is_same_size.default:
            self.refuse(TAKES_A_NUMBER)
        if self._label_new(out) or writes:
            self.trace.operations.append(entry)
            # New views, since the function may go on to change the shapes of its own in place.
            parts = args, kwargs, out
            kept = map_tensors(aten.alias.default, parts) if self.for_tape else parts
            self.calls.append(Call(func, *kept))
        return out

    def describe(self, x: Any) -> Any:
        """An argument in a form that is equal between recordings of the same computation."""
        if isinstance(x, Tensor):
            storage = x.untyped_storage()
            if (label := self._labels.get(storage._cdata)) is None:
                label = self._labels[storage._cdata] = storage.data_ptr()
                # Even one that is only read: batch normalization writes without saying so.
                self._originals.append((storage, storage.clone()))  # type: ignore[no-untyped-call]
            return label, x.storage_offset(), x.shape, x.stride(), x.dtype
        if isinstance(x, (list, tuple)):
            return [*map(self.describe, x)]
        if isinstance(x, dict):
            return {key: self.describe(value) for key, value in x.items()}
        if isinstance(x, torch.Generator):
            self._generators.append((x, x.get_state()))
            return x._cdata  # type: ignore[attr-defined]
        if isinstance(x, np.ndarray):  # Among a function's results.
            return x.tobytes()
        return x if x == x else "NaN"

    def refuse(self, reason: str) -> None:
        self.refusal = self.refusal or UnrecordableError(reason)
        raise self.refusal

    def undo(self) -> None:
        """Restore all tensors and generators that existed before the recording."""
        for generator, state in reversed(self._generators):
            generator.set_state(state)
        for storage, original in self._originals:
            storage.copy_(original)

    def _lift(self, constant: Tensor) -> Any:
        """The operation that stands for making a tensor from Python or NumPy data."""
        self.trace.operations.append(_LIFT)
        self.trace.constants.append(constant)
        self._labels.setdefault(storage_id(constant), ~len(self._labels))
        if constant.untyped_storage().resizable():
            return aten.clone.default  # What torch.tensor() makes is new at each call.
        self._borrowed.add(storage_id(constant))
        return _LIFT

    def _label_new(self, out: Any) -> bool:
        """Whether an operation has returned a new tensor."""
        known = len(self._labels)
        for x in (out,) if isinstance(out, Tensor) else tensors(out):
            if x.layout is not torch.strided or x.is_nested or x.is_complex():
                self.refuse("uses a sparse, nested or complex tensor")
            if (key := storage_id(x)) not in self._labels:
                self._labels[key] = ~len(self._labels)
                self.temporaries.add(key)
        return len(self._labels) > known


@functools.cache
def _classify(func: Any) -> tuple[bool, str | None]:
    """Whether an operation writes in place, and why it cannot be recorded."""
    name, refusal = func.overloadpacket.__name__, None
    if torch.Tag.data_dependent_output in func.tags:
        refusal = TAKES_A_NUMBER
    elif torch.Tag.dynamic_output_shape in func.tags or name == "_pack_padded_sequence":
        refusal = f"calls {name}, whose result's shape depends on the data"
    elif name in ("set_", "resize_", "resize_as_"):
        refusal = f"calls {name}"
    return func._schema.is_mutable and torch.Tag.inplace_view not in func.tags, refusal


def _is_mask(indices: Any) -> bool:
    return any(x.dtype != torch.int64 for x in tensors(indices))
