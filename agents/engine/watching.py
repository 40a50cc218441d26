"""Following a function's Python code as it is recorded, to find what a replay would leave out."""

import contextlib
import gc
import signal
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .footprint import Footprint, is_library
from .recording import Recorder, tensors

_OUTSIDE_WORLD = {"time", "posix", "nt", "io", "_io", "_socket", "datetime", "_random"}
_EFFECTS = {"print", "input", "open", "next", "breakpoint"}
_LEAVING_TORCH = {"numpy", "tolist", "data_ptr"}
_SEEDING = {"default_rng", "manual_seed", "Generator"}
_CONSTRUCTORS = {"tensor", "as_tensor", "asarray", "new_tensor", "new"}
_PROBES = {"getattr", "hasattr", "vars", "dir", "globals"}
_PROBING_NAMES = {"__dict__", "AttributeError", "NameError", "Exception"}
_NUMBERS = {"__float__", "__int__", "__index__"}


class _Unseen(TorchFunctionMode):
    """Refuses what torch does with tensors without an operation that a recorder could see."""

    def __init__(self, recorder: Recorder, footprint: Footprint) -> None:
        self.recorder, self.footprint = recorder, footprint

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", None), kwargs or {}
        data = (*args, *kwargs.values()) if name in _CONSTRUCTORS else ()
        if name in ("__getitem__", "__setitem__"):
            data = args[1] if isinstance(args[1], tuple) else args[1:2]
        if any([*tensors(x)] for x in data if isinstance(x, list | tuple)):
            self.recorder.refuse("makes a tensor from a list of tensors, and not with torch.stack")
        if name in _NUMBERS:
            self.recorder.refuse("takes a number out of a tensor, as .item(), float() and `if` do")
        if name == "__set__" and func.__self__ is torch.Tensor.grad:
            self.recorder.refuse("keeps gradients in .grad, and does not use Learner.minimize")
        if name == "__get__" and func.__self__ is torch.Tensor.requires_grad:
            self.footprint.asked_if_trained.add(id(args[0]))
        return func(*args, **kwargs)


@contextlib.contextmanager
def watching(recorder: Recorder, footprint: Footprint) -> Iterator[None]:
    """Grow `footprint` before each function runs, and refuse calls that cannot be undone."""
    # The frame of an import or a signal's handler, which is not the function's doing.
    aside: list[FrameType] = []
    handlers = {getattr(signal.getsignal(x), "__code__", None) for x in signal.valid_signals()}

    def watch(frame: FrameType, event: str, called: Any) -> None:
        if aside:
            if event == "return" and frame is aside[0]:
                aside.clear()
        elif recorder.busy or (module := frame.f_globals.get("__name__")) == __name__:
            return
        elif event == "call" and (str(module).startswith("importlib") or frame.f_code in handlers):
            aside.append(frame)
        elif event == "call" and frame.f_globals.get("__package__") != __package__:
            _enter(frame, is_library(module), recorder, footprint)
        elif event == "c_call" and frame.f_globals.get("__package__") != __package__:
            _check(called, is_library(module), recorder, footprint)

    profiler: Any = sys.getprofile()
    collecting = gc.isenabled()
    gc.disable()  # Finalizers are not the function's doing either.
    sys.setprofile(watch)
    try:
        with _Unseen(recorder, footprint):
            yield
    finally:
        if profiler is None or callable(profiler):
            sys.setprofile(profiler)
        else:
            profiler.enable()  # cProfile's.
        if collecting:
            gc.enable()


def _enter(frame: FrameType, library: bool, recorder: Recorder, footprint: Footprint) -> None:
    code = frame.f_code
    if code is torch.autograd.backward.__code__:
        recorder.refuse("calls backward(), which keeps gradients, and not Learner.minimize")
    if str(frame.f_globals.get("__name__")).startswith("torch.optim."):
        recorder.refuse("uses torch.optim, and not Learner.minimize")
    if code is torch.Tensor.__array__.__code__:
        recorder.refuse("gives a tensor to NumPy")
    if not library:
        footprint.learn([*code.co_names, *(x for x in code.co_consts if isinstance(x, str))])
        footprint.visit_globals(frame.f_globals)
        footprint.probes |= not _PROBING_NAMES.isdisjoint(code.co_names)
        if seeding := _SEEDING.intersection(code.co_names):
            recorder.refuse(f"makes or seeds a generator ({min(seeding)})")
    elif code.co_name == "forward":
        footprint.learn(code.co_names)


def _check(called: Any, library: bool, recorder: Recorder, footprint: Footprint) -> None:
    name, owner = called.__name__, getattr(called, "__self__", None)
    kind = owner if isinstance(owner, type) else type(owner)
    module = getattr(called, "__module__", None) or kind.__module__
    footprint.probes |= module == "builtins" and name in _PROBES and not library
    if isinstance(owner, torch.Tensor) and name in _LEAVING_TORCH:
        recorder.refuse(f"takes numbers out of a tensor with .{name}()")
    if module in _OUTSIDE_WORLD or (module == "builtins" and name in _EFFECTS and not library):
        recorder.refuse(f"calls {name}(), which a replay would not repeat")
