"""Refusing what a function does outside torch's operations, since a replay would leave it out."""

import contextlib
import gc
import signal
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .reads import Reads, is_library
from .recording import TAKES_A_NUMBER, Recorder, storage_id, tensors

_OUTSIDE_WORLD = {"time", "posix", "nt", "io", "_io", "_socket", "datetime", "_random"}
_EFFECTS = {"print", "input", "open", "next", "breakpoint"}
_LEAVING_TORCH = {"numpy", "tolist", "data_ptr"}
_SEEDING = {"default_rng", "manual_seed", "Generator"}
_CONSTRUCTORS = {"tensor", "as_tensor", "asarray", "new_tensor", "new"}
_NUMBERS = {"__float__", "__int__", "__index__"}
_READING_METADATA = {"to", "type_as", "view_as", "reshape_as", "expand_as", "broadcast_tensors"}


class _BypassingTheDispatcher(TorchFunctionMode):
    """Refuses what torch does with tensors without an operation that a recorder could see."""

    def __init__(self, recorder: Recorder, reads: Reads) -> None:
        self.recorder, self.reads = recorder, reads

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs, refuse = getattr(func, "__name__", None), kwargs or {}, self.recorder.refuse
        data = (*args, *kwargs.values()) if name in _CONSTRUCTORS else ()
        if name in ("__getitem__", "__setitem__"):
            data = args[1] if isinstance(args[1], tuple) else args[1:2]
        if any([*tensors(x)] for x in data if isinstance(x, list | tuple)):
            refuse("makes a tensor from a list of tensors, and not with torch.stack")
        if name in _NUMBERS:
            refuse(TAKES_A_NUMBER)
        if name == "__set__" and func.__self__ is torch.Tensor.grad:
            refuse("keeps gradients in .grad, and does not use Learner.minimize")
        if name == "__set__" and func.__self__ is torch.Tensor.data:
            refuse("assigns to a tensor's .data")
        if name == "register_hook" and args[0].is_leaf:
            refuse("adds a hook to a parameter")
        if torch.is_grad_enabled() or name == "__get__":
            self.reads.note_gradients(tensors((args, kwargs)))
        known = len(self.recorder.calls)
        out = func(*args, **kwargs)
        # Such as tensor_split, which reads its indices straight from their memory.
        indices = [x for x in tensors((args[1:], kwargs)) if not x.is_floating_point()]
        if indices and name not in _READING_METADATA and [*tensors(out)]:
            used = {*map(storage_id, tensors((out, self.recorder.calls[known:])))}
            if not used.issuperset(map(storage_id, indices)):
                refuse(f"gives {name} a tensor of sizes or positions, which a replay would freeze")
        return out


@contextlib.contextmanager
def refusing(recorder: Recorder, reads: Reads) -> Iterator[None]:
    """Inspect each call before it runs, and show `reads` the globals that it names."""
    # The frames of signal handlers, imports and the engine are not the function's doing.
    ours = Recorder.__torch_dispatch__, Reads.note, Reads.note_gradients
    handlers = map(signal.getsignal, signal.valid_signals())
    foreign = {getattr(function, "__code__", None) for function in (*ours, *handlers)}
    skipping: list[FrameType] = []

    def profile(frame: FrameType, event: str, called: Any) -> None:
        module = str(frame.f_globals.get("__name__"))
        if skipping:
            if event == "return" and frame is skipping[0]:
                skipping.clear()
        elif event == "call" and (module.startswith("importlib") or frame.f_code in foreign):
            skipping.append(frame)
        elif frame.f_globals.get("__package__") == __package__:
            return
        elif event == "call":
            _check_python_call(frame, module, recorder)
            if not is_library(module):
                reads.note_globals(frame)
        elif event == "c_call":
            _check_compiled_call(called, is_library(module), recorder)

    profiler: Any = sys.getprofile()
    collecting = gc.isenabled()
    gc.disable()  # Finalizers are not the function's doing either.
    sys.setprofile(profile)
    try:
        with _BypassingTheDispatcher(recorder, reads):
            yield
    finally:
        if profiler is None or callable(profiler):
            sys.setprofile(profiler)
        else:
            profiler.enable()  # cProfile's.
        if collecting:
            gc.enable()


def _check_python_call(frame: FrameType, module: str, recorder: Recorder) -> None:
    code = frame.f_code
    if code is torch.autograd.backward.__code__:
        recorder.refuse("calls backward(), which keeps gradients, and not Learner.minimize")
    if module.startswith("torch.optim."):
        recorder.refuse("uses torch.optim, and not Learner.minimize")
    if code is torch.Tensor.__array__.__code__:
        recorder.refuse("gives a tensor to NumPy")
    if not is_library(module) and (seeding := _SEEDING.intersection(code.co_names)):
        recorder.refuse(f"makes or seeds a generator ({min(seeding)})")


def _check_compiled_call(called: Any, by_library: bool, recorder: Recorder) -> None:
    name, owner = called.__name__, getattr(called, "__self__", None)
    kind = owner if isinstance(owner, type) else type(owner)
    module = getattr(called, "__module__", None) or kind.__module__
    if isinstance(owner, torch.Tensor) and name in _LEAVING_TORCH:
        recorder.refuse(f"takes numbers out of a tensor with .{name}()")
    if module in _OUTSIDE_WORLD or (module == "builtins" and name in _EFFECTS and not by_library):
        recorder.refuse(f"calls {name}(), which a replay would not repeat")
