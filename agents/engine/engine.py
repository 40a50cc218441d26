"""Carrying out a torch function on NumPy arrays, by a replay where that gives the same result."""

import contextlib
import operator
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...common.nested import map_parts
from .footprint import Footprint
from .guards import Guards
from .recording import Recorder, UnrecordableError, map_tensors
from .tape import Tape
from .watching import watching

_MAX_TAPES = 16
"""For each function. One is needed for each shape of its arrays and each value of its flags."""
_GENERATOR = threading.RLock()
"""All threads share torch's generator."""


class _Replay:
    def __init__(self, function: Callable[..., Any], args: Any, guards: Guards) -> None:
        given = to_tensors(args, "cpu")
        # Before the function runs, since it may reshape them in place or ask for their gradients.
        leaves = enumerate(_leaves(given))
        self.inputs = [(at, x.numpy()) for at, x in leaves if isinstance(x, Tensor)]
        """Each array's position among the arguments' leaves, and where the tape reads it."""
        recorder, footprint = Recorder(set(), undoable=True), Footprint()
        footprint.visit(function, function.__name__)
        try:
            with torch.random.fork_rng(devices=[]), recorder, watching(recorder, footprint):
                results = function(*given)
        finally:
            recorder.undo()
            written = footprint.undo()
            guards.add(footprint)
        if written or recorder.refusal:
            raise recorder.refusal or UnrecordableError(written)
        self.tape = Tape(recorder.calls, recorder.temporaries, results)
        self.read = _reader(self.tape.results)


class _Function:
    def __init__(self, firsts: dict[Any, Any]) -> None:
        self.guards = Guards(firsts)
        self.replays: dict[Any, _Replay | str] = {}
        """By the arguments' outline: a replay, or why there can be none."""


class Engine:
    """Whether a call is replayed depends only on that call and on the values first recorded.

    So a resumed run makes the same choices, and gets the same bits, as one that never stopped.
    """

    def __init__(self, device: torch.device) -> None:
        self.device, self.fused = device, False
        self.on_fallback: Callable[[str], object] | None = None
        """It is told why, whenever a call to the fused engine has to run on torch."""
        self._functions: dict[str, _Function] = {}
        self._firsts: dict[Any, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A copy has tensors at other addresses."""
        return {**vars(self), "_functions": {}, "_firsts": {}, "on_fallback": None}

    def run(
        self, function: Callable[..., Any], args: tuple[Any, ...], seed: Callable[[], int]
    ) -> Any:
        """`function(*args)`. Arrays go in as tensors, and tensors come out as arrays or numbers.

        `args` are arrays, tuples of arrays, and flags. `seed` seeds torch's own random draws.
        """
        if self.fused:
            leaves = _leaves(args)
            replay = self._find(function, args, leaves)
            if not isinstance(replay, str):
                for at, place in replay.inputs:
                    place[...] = leaves[at]
                if replay.tape.draws:
                    with seeded(seed(), self.device):
                        replay.tape.play()
                else:
                    replay.tape.play()
                return replay.read()
            if self.on_fallback is not None:
                self.on_fallback(replay)
        return self.run_on_torch(function, args, seed)

    def run_on_torch(
        self, function: Callable[..., Any], args: tuple[Any, ...], seed: Callable[[], int]
    ) -> Any:
        with seeded(seed(), self.device):
            results = function(*to_tensors(args, self.device))
        return _reader(map_tensors(lambda x: x.detach().cpu(), results))()

    def obstacle(self, function: Callable[..., Any], args: tuple[Any, ...]) -> str | None:
        """Why this call could not be replayed. Asking changes nothing that the function uses."""
        replay = self._find(function, args, _leaves(args))
        return replay if isinstance(replay, str) else None

    def _find(self, function: Any, args: Any, leaves: list[Any]) -> _Replay | str:
        name = function.__name__
        if (known := self._functions.get(name)) is None:
            known = self._functions[name] = _Function(self._firsts)
        if changed := known.guards.changed():
            return f"{function.__qualname__} reads a Python value that changes ({changed})"
        # The function itself is in the key, since another may have taken its name.
        key = function, *[(x.shape, x.dtype) if type(x) is np.ndarray else x for x in leaves]
        try:
            return known.replays[key]
        except (KeyError, TypeError):
            if not all(type(x) in (np.ndarray, bool) for x in leaves):
                return f"{function.__qualname__} is given something other than arrays and bools"
        try:
            replay: _Replay | str = _Replay(function, args, known.guards)
        except UnrecordableError as error:
            replay = f"{function.__qualname__} {error}"
        except Exception as error:  # If the fault is the function's own, torch will raise it again.
            replay = f"{function.__qualname__} fails when it is recorded ({error!r})"
        if not isinstance(replay, str) and known.guards.changed():
            return self._find(function, args, leaves)  # It has changed since an earlier recording.
        if len(known.replays) == _MAX_TAPES:
            del known.replays[next(iter(known.replays))]
        known.replays[key] = replay
        return replay


@contextlib.contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Inside, torch's draws follow from `seed`. Afterwards its generators are as they were."""
    with _GENERATOR:
        if device.type == "cpu":
            state = torch.default_generator.get_state()  # fork_rng takes several times as long.
            torch.default_generator.manual_seed(seed)
            try:
                yield
            finally:
                torch.default_generator.set_state(state)
        else:
            with torch.random.fork_rng([device], device_type=device.type):
                torch.manual_seed(seed)
                yield


def to_tensors(tree: Any, device: Any) -> Any:
    """Copies, because torch aligns its own RAM, and BLAS may round by alignment."""
    return map_parts(
        lambda x: torch.tensor(x, device=device) if isinstance(x, np.ndarray) else x, tree
    )


def _leaves(tree: tuple[Any, ...]) -> list[Any]:
    found = []
    for branch in tree:
        if isinstance(branch, tuple):
            found += _leaves(branch)
        else:
            found.append(branch)
    return found


def _reader(tree: Any) -> Callable[[], Any]:
    """A function that returns copies of the tensors' present values."""
    if isinstance(tree, Tensor):
        view = tree.detach().numpy()
        return view.copy if view.ndim else view.item
    if isinstance(tree, dict):
        named = [(key, _reader(branch)) for key, branch in tree.items()]
        return lambda: {key: read() for key, read in named}
    if isinstance(tree, list | tuple):
        readers = [_reader(branch) for branch in tree]
        return lambda: [*map(operator.call, readers)]
    return lambda: tree
