"""Listing the operations that torch carries out, backward pass included."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from ...common.nested import list_leaves, map_leaves

aten = torch.ops.aten


class UnrecordableError(Exception):
    """A replay could not stand for this code. The message follows the function's name."""


class Call(NamedTuple):
    operation: Any
    args: Any
    kwargs: dict[str, Any]
    out: Any


def storage_id(tensor: Tensor) -> int:
    """Names the storage that a tensor views, for as long as that is alive."""
    return int(tensor.untyped_storage()._cdata)


def tensors(tree: Any) -> Iterator[Tensor]:
    return (leaf for _, leaf in list_leaves(tree) if isinstance(leaf, Tensor))


def map_tensors(function: Any, tree: Any) -> Any:
    return map_leaves(lambda leaf: function(leaf) if isinstance(leaf, Tensor) else leaf, tree)


class Recorder(TorchDispatchMode):
    """Inside it, each operation that computes something is run and added to `calls`."""

    def __init__(self, temporaries: set[int], undoable: bool = False) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: list[Call] = []
        self.temporaries = temporaries
        """The storage ids of the tensors that operations create are added to it."""
        self.busy = False
        """Whether the code that is running is torch's or this class's, and not the function's."""
        self.refusal: UnrecordableError | None = None
        """Kept as well as raised, since the function might catch it."""
        self._originals: dict[int, tuple[Any, Any]] | None = {} if undoable else None
        self._generators: list[tuple[torch.Generator, Tensor]] = []
        self._borrowed: dict[int, Tensor] = {}
        """Views of NumPy arrays, which the function may have made afresh."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or torch would import its compiler, which takes over a second.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.busy = True
        try:
            return self._run(func, args, kwargs or {})
        finally:
            self.busy = False

    def refuse(self, reason: str) -> None:
        self.refusal = self.refusal or UnrecordableError(reason)
        raise self.refusal

    def undo(self) -> None:
        """Give back their values to all tensors and generators that existed before."""
        for generator, state in reversed(self._generators):
            generator.set_state(state)
        for storage, original in (self._originals or {}).values():
            storage.copy_(original)

    def _run(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if func is aten.lift_fresh.default and args[0].untyped_storage().resizable():
            func = aten.clone.default  # What torch.tensor() makes is new at each call.
        elif func is aten.lift_fresh.default:
            self._borrowed[storage_id(args[0])] = args[0]
        elif func is aten._efficientzerotensor.default:
            func = aten.zeros.default  # Second derivatives make zeros that have no storage.
        if func.is_view:
            return func(*args, **kwargs)
        self._check(func, args, kwargs)
        generators = (x for x in (*args, *kwargs.values()) if isinstance(x, torch.Generator))
        self._generators += [(x, x.get_state()) for x in generators]
        given = {storage_id(x): x for x in tensors((args, kwargs))}
        # Even those that it only seems to read: batch normalisation writes without saying so.
        if self._originals is not None:
            for key in given.keys() - self.temporaries - self._originals.keys():
                storage = given[key].untyped_storage()
                self._originals[key] = storage, storage.clone()  # type: ignore[no-untyped-call]
        out = func(*args, **kwargs)
        if any(x.layout != torch.strided or x.is_complex() for x in tensors(out)):
            self.refuse("uses a sparse or complex tensor")
        made = {storage_id(x) for x in tensors(out)} - given.keys()
        self.temporaries |= made
        if made or (func._schema.is_mutable and torch.Tag.inplace_view not in func.tags):
            # New views, since the function may go on to change the shapes of its own in place.
            self.calls.append(Call(func, *map_tensors(aten.alias.default, (args, kwargs, out))))
        return out

    def _check(self, func: Any, args: Any, kwargs: dict[str, Any]) -> None:
        name = func.overloadpacket.__name__
        written = tensors(kwargs.get("out", args[:1])) if func._schema.is_mutable else ()
        if torch.Tag.inplace_view not in func.tags and self._borrowed.keys() & map(
            storage_id, written
        ):
            self.refuse("writes to a NumPy array through a tensor")
        if torch.Tag.data_dependent_output in func.tags:
            self.refuse("takes a number out of a tensor, as .item(), float() and `if` do")
        masked = name != "index" or any(x.dtype != torch.int64 for x in tensors(args[1]))
        if torch.Tag.dynamic_output_shape in func.tags and masked:
            self.refuse(f"calls {name}, whose result's shape depends on the data")
        if name in ("set_", "resize_", "resize_as_"):
            self.refuse(f"calls {name}")
