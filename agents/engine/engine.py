"""Running a torch function on NumPy arrays: by replaying a tape, which is audited, or on torch."""

import contextlib
import operator
import random
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...common.errors import RunError
from ...common.nested import map_parts
from .reads import Reads, Snapshot
from .recording import Recorder, UnrecordableError, map_tensors, tensors
from .refusals import refusing
from .tape import Tape

_CPU = torch.device("cpu")
_MAX_TAPES = 64
"""A function needs one for each shape of its arrays and each value of its flags."""
_AUDIT_GROWTH, _LONGEST_AUDIT_GAP = 8, 25_000
"""The mean number of replays until a tape's next audit: this many times all so far, or at most."""
_CHANGES = "the agent's torch code reads a Python value that changes ({})"
_GENERATOR = threading.RLock()
"""All threads share torch's generator."""


class EngineError(RunError):
    """The fused engine cannot go on."""


class StaleTapeError(EngineError):
    """A tape no longer matches its code, so the replays since its last audit cannot be trusted."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return (
            f"{self.reason}, so the latest updates may have used its old value. Train with "
            "agent.engine=torch, or keep the value in a tensor that you change in place"
        )


class RecordedCall:
    """The tape of one function, for one signature of its arguments."""

    def __init__(self, function: Callable[..., Any], args: Any, reads: Reads) -> None:
        self.function, self.args, self.reads = function, args, reads
        self.plays = self.audit_at = self.unaudited = 0
        self.lock = threading.Lock()
        """Guards the tape's inputs and results, since other threads run while it plays."""
        modules = len(sys.modules)
        self._inspect()
        if len(sys.modules) != modules:  # What it has just imported could not be followed yet.
            self._inspect()
        # Recorded apart, since some layers take other paths while they are being inspected.
        given = to_tensors(args, _CPU)
        leaves = enumerate(_leaves(given))
        self.inputs = [(at, x.numpy()) for at, x in leaves if isinstance(x, Tensor)]
        """Each array's position among the arguments' leaves, and where the tape reads it."""
        recorder, results = self._record(given, for_tape=True)
        self.trace, self.tape = recorder.trace, Tape(recorder.calls, recorder.temporaries, results)
        self.read = _reader(self.tape.results)

    def passes_audit(self) -> bool:
        """Whether a new recording, on the latest arguments, has the tape's operations."""
        leaves, places = _leaves(self.args), (place for _, place in self.inputs)
        args = map_parts(lambda x: next(places) if isinstance(x, np.ndarray) else x, self.args)
        with self.lock:
            for at, place in self.inputs:  # Which gives them the strides that the tape has.
                place[...] = leaves[at]
            given = to_tensors(args, _CPU)
        try:
            recorder, _ = self._record(given, for_tape=False)
        except Exception:  # If the fault is the function's own, torch will raise it again.
            return False
        return recorder.trace.matches(self.trace)

    def _inspect(self) -> None:
        given, recorder = to_tensors(self.args, _CPU), Recorder(set(), for_tape=False)
        with (
            _undoing(recorder, snapshot := Snapshot(self.reads.objects.values())),
            self.reads.noting(self.function, snapshot),
            refusing(recorder, self.reads),
        ):
            self.function(*given)

    def _record(self, given: Any, for_tape: bool) -> tuple[Recorder, Any]:
        recorder = Recorder(set(), tensors(given), for_tape)
        with _undoing(recorder, Snapshot(self.reads.objects.values())):
            results = self.function(*given)
        recorder.trace.operations.append(recorder.describe(results))
        return recorder, results


class Engine:
    """Replays calls while it is `fused`. Once one cannot be replayed, all run on torch.

    An audit undoes what it runs, and the call is then replayed. So a run's bits do not depend on
    when its audits fall, and a resumed run equals one that never stopped.
    """

    def __init__(self, device: torch.device) -> None:
        self.device, self.fused = device, False
        self.strict = False
        """Whether to raise `EngineError` instead of falling back to torch."""
        self.fallback: str | None = None
        """Why the engine has fallen back to torch, if it has."""
        self.on_fallback: Callable[[str], object] | None = None
        self._stale: str | None = None
        self._is_watching = True
        self._replays: dict[Any, RecordedCall] = {}
        self._reads = Reads()

    def __getstate__(self) -> dict[str, Any]:
        """A copy has tensors at other addresses, and makes its own tapes."""
        return {**vars(self), "_replays": {}, "_reads": None, "on_fallback": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _reads=Reads())

    def run(
        self, function: Callable[..., Any], args: tuple[Any, ...], seed: Callable[[], int]
    ) -> Any:
        """`function(*args)`. Arrays go in as tensors, and tensors come out as arrays or numbers.

        `args` are arrays, tuples of arrays, and flags. `seed` seeds torch's own random draws.
        """
        if not self.fused:
            return self.run_on_torch(function, args, seed)
        leaves = _leaves(args)
        replay = self._find(function, args, leaves)
        if isinstance(replay, str) or not self._count_and_audit(replay, args):
            self._fall_back_safely(replay if isinstance(replay, str) else _differs(function))
            return self.run_on_torch(function, args, seed)
        with replay.lock:
            for at, place in replay.inputs:
                place[...] = leaves[at]
            if replay.tape.draws:
                with seeded(seed(), self.device):
                    replay.tape.play()
            else:
                replay.tape.play()
            return replay.read()

    def run_on_torch(
        self, function: Callable[..., Any], args: tuple[Any, ...], seed: Callable[[], int]
    ) -> Any:
        with seeded(seed(), self.device):
            results = function(*to_tensors(args, self.device))
        return _reader(map_tensors(lambda x: x.detach().cpu(), results))()

    @contextlib.contextmanager
    def unwatched(self) -> Iterator[None]:
        """For a stretch in which nothing changes what was recorded: look once, on entering."""
        self._is_watching = bool(self._reads.changed())
        try:
            yield
        finally:
            self._is_watching = True

    def obstacle(self, function: Callable[..., Any], args: tuple[Any, ...]) -> str | None:
        """Why this call could not be replayed. Asking has no side effects."""
        replay = self._find(function, args, _leaves(args))
        return replay if isinstance(replay, str) else None

    def audit(self) -> None:
        """Raise `StaleTapeError` unless every replay so far did what its code would have done."""
        if self.fused and (name := self._reads.changed()):
            self._fall_back_safely(_CHANGES.format(name))
        self._audit_tapes()

    def fall_back(self, reason: str) -> None:
        """Run every later call on torch."""
        if self.strict:
            raise EngineError(
                f"agent.engine=fused is not possible: {reason}. Use agent.engine=auto"
            )
        self.fused, self.fallback = False, reason
        if self.on_fallback is not None:
            self.on_fallback(reason)

    def _fall_back_safely(self, reason: str) -> None:
        """A changed attribute is noticed before it is replayed, but may hide an earlier change."""
        with self._reads.as_recorded():
            self._audit_tapes()
        self.fall_back(reason)

    def _audit_tapes(self) -> None:
        for replay in self._replays.values():
            if replay.unaudited and self._stale is None:
                self._audit(replay)
        if self._stale is not None:
            raise StaleTapeError(self._stale)

    def _audit(self, replay: RecordedCall) -> bool:
        """Whether the tape is still right. If not, any replay since its last audit is suspect."""
        passes = replay.passes_audit()
        if replay.unaudited and not passes:
            self.fused, self._stale = False, _differs(replay.function)
        replay.unaudited = 0
        return passes

    def _count_and_audit(self, replay: RecordedCall, args: Any) -> bool:
        """Whether to replay. Audits come at uneven gaps, so that no period hides between them."""
        replay.args, replay.plays = args, replay.plays + 1
        if replay.plays <= replay.audit_at:
            replay.unaudited += 1
            return True
        gap = min(_AUDIT_GROWTH * (replay.plays - 1), _LONGEST_AUDIT_GAP)
        replay.audit_at = replay.plays + round(gap * random.Random(replay.plays).uniform(0.5, 1.5))
        return self._audit(replay)

    def _find(self, function: Any, args: Any, leaves: list[Any]) -> RecordedCall | str:
        """The call's replay, or why there can be none."""
        if self._is_watching and (name := self._reads.changed(function)):
            return _CHANGES.format(name)
        key = function, *[(x.shape, x.dtype) if type(x) is np.ndarray else x for x in leaves]
        try:
            return self._replays[key]
        except (KeyError, TypeError):
            if not all(type(x) in (np.ndarray, bool) for x in leaves):
                return f"{function.__qualname__} is given something other than arrays and bools"
        try:
            replay = RecordedCall(function, args, self._reads)
        except UnrecordableError as error:
            return f"{function.__qualname__} {error}"
        except Exception as error:  # If the fault is the function's own, torch will raise it again.
            return f"{function.__qualname__} fails when it is recorded ({error!r})"
        self._reads.remember(function)
        if len(self._replays) == _MAX_TAPES:
            self._audit_tapes()
            del self._replays[next(iter(self._replays))]
        self._replays[key] = replay
        return replay


def _differs(function: Any) -> str:
    return f"{function.__qualname__} depends on a value that has changed since it was recorded"


@contextlib.contextmanager
def _undoing(recorder: Recorder, snapshot: Snapshot) -> Iterator[None]:
    """Record what runs inside, and undo it. Python side effects make it unrecordable."""
    try:
        with seeded(0, _CPU), recorder:
            yield
    finally:
        recorder.undo()
        written = snapshot.restore()
    if recorder.refusal or written:
        raise recorder.refusal or UnrecordableError(written)


@contextlib.contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators, and restore them afterwards."""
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
    """Arrays as tensors. They are copied, because torch aligns RAM and BLAS rounds by alignment."""
    return map_parts(
        lambda x: torch.tensor(x, device=device) if isinstance(x, np.ndarray) else x, tree
    )


def _leaves(tree: tuple[Any, ...]) -> list[Any]:
    found = []
    for branch in tree:
        if type(branch) is not np.ndarray and isinstance(branch, tuple):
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
