"""Calling several environments at once, in this process or in one process each."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import subprocess
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from ...common.errors import RunError, UsageError
from ..signals import STOP_SIGNALS, interruptible
from .adapter import Adapter, Outcome
from .failures import attempt
from .normalizers import Statistics

T = TypeVar("T")
Calls = Mapping[int, tuple[Any, ...]]
"""The arguments for some of the workers, by their index."""
CLOSING_SECONDS = 2
"""How long a process gets to close its environment, once the trainer has done with it."""


class Start(NamedTuple):
    """Everything that determines how an episode begins."""

    domain: int
    seed: int
    masked: bool
    statistics: Statistics | None
    env_states: list[Any] | None
    """Each domain's `Carryover.state`, for an environment that is not in that state already."""


class Begun(NamedTuple):
    obs: Any
    env_states: list[Any]
    """Each domain's `Carryover.state` before the reset."""
    attributes: dict[str, str]
    """`Carryover.attributes` after the reset."""


class Worker:
    """One copy of the environment in each domain. The one that was last chosen is stepped."""

    def __init__(self, variants: Sequence[Any], render_mode: str | None) -> None:
        with contextlib.ExitStack() as on_failure:
            opened = (contextlib.closing(Adapter(x, render_mode)) for x in variants)
            self.adapters = [on_failure.enter_context(adapter) for adapter in opened]
            on_failure.pop_all()
        self.env, self._is_new = self.adapters[0], True
        self.playing: Generator[Any, Any, None] | None = None
        """The evaluation episode in progress, if this worker plays those."""

    def choose(self, domain: int, masked: bool) -> None:
        self.env, self._is_new = self.adapters[domain], False
        if masked:
            self.env.use_masks()

    def reset(self, start: Start) -> Begun:
        if self._is_new and start.env_states is not None:
            for adapter, state in zip(self.adapters, start.env_states, strict=True):
                adapter.carryover.restore(state)
        self.choose(start.domain, start.masked)
        states = [adapter.carryover.state() for adapter in self.adapters]
        obs = self.env.reset(start.seed, start.statistics)
        return Begun(obs, states, self.env.carryover.attributes())

    def step(self, action: Any, kept: Sequence[str]) -> Outcome:
        return self.env.step(action, kept)

    def replay(self, start: Start, actions: np.ndarray) -> tuple[Begun, Any, float] | None:
        """The reset, and the observation and return after `actions`. None if the episode ends."""
        self._is_new = True
        begun = self.reset(start)
        obs, total = begun.obs, 0.0
        for action in actions:
            outcome = self.env.step(action)
            if outcome.terminated or outcome.truncated:
                return None
            obs, total = outcome.next_obs, total + outcome.own_reward
        return begun, obs, total

    def close(self) -> None:
        if self.playing is not None:
            self.playing.close()
        for adapter in self.adapters:
            adapter.close()


class Workers(ABC):
    """Numbered workers, wherever they are. The caller is free between `send` and `receive`."""

    @abstractmethod
    def send(self, method: Callable[..., Any], calls: Calls) -> None:
        """Have some workers begin `method`, whose first argument is the `Worker`."""

    @abstractmethod
    def receive(self) -> dict[int, Any]:
        """Wait for their results. One that fails returns its exception."""

    @abstractmethod
    def close(self) -> None: ...

    @interruptible
    def call(self, method: Callable[..., T], calls: Calls) -> dict[int, T | Exception]:
        self.send(method, calls)
        return self.receive()


class LocalWorkers(Workers):
    def __init__(self, variants: Sequence[Any], render_modes: Sequence[str | None]) -> None:
        self.workers: list[Worker] = []
        try:
            self.workers.extend(Worker(variants, mode) for mode in render_modes)
        except BaseException:
            self.close()
            raise

    def send(self, method: Callable[..., Any], calls: Calls) -> None:
        self._sent = method, calls

    @interruptible
    def receive(self) -> dict[int, Any]:
        method, calls = self._sent
        return {i: attempt(method, self.workers[i], *args) for i, args in calls.items()}

    def close(self) -> None:
        for worker in self.workers:
            worker.close()


class Server:
    """A worker in another process. Its first call opens it, so that an error has a way back."""

    def __init__(self, variants: Sequence[Any], render_mode: str | None) -> None:
        threadpool_limits(1)
        self._variants, self._render_mode = variants, render_mode
        self._worker: Worker | None = None

    def answer(self, request: bytes) -> bytes:
        """From a pickled method and its arguments, to the pickled result."""
        try:
            method, args = pickle.loads(request)
            self._worker = self._worker or Worker(self._variants, self._render_mode)
            return pickle.dumps(method(self._worker, *args))
        except Exception as error:
            return pickle.dumps(portable(error))

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()


class ProcessWorkers(Workers):
    """A process for each worker. One that has died is started again at its next call.

    Gymnasium's vector environments will not do: they step all copies or none.
    """

    def __init__(self, variants: Sequence[Any], render_modes: Sequence[str | None]) -> None:
        self._variants, self._render_modes = without_torch(variants), render_modes
        self._running: dict[int, tuple[Connection, Any]] = {}

    def send(self, method: Callable[..., Any], calls: Calls) -> None:
        self._sent = [*calls]
        for i, args in calls.items():
            pipe = self._running[i][0] if i in self._running else self._start(i)
            with contextlib.suppress(OSError):  # Receiving finds that the process has died.
                pipe.send_bytes(pickle.dumps((method, args)))

    @interruptible
    def receive(self) -> dict[int, Any]:
        return {i: self._receive(i) for i in self._sent}

    def close(self) -> None:
        self._stop(*self._running)

    def _start(self, i: int) -> Connection:
        context = multiprocessing.get_context("spawn")  # A fork would inherit the run's lock.
        ours, theirs = context.Pipe()
        with theirs:
            args = theirs, self._variants, self._render_modes[i]
            (process := context.Process(target=_serve, args=args)).start()
        self._running[i] = ours, process
        return ours

    def _receive(self, i: int) -> Any:
        try:
            return pickle.loads(self._running[i][0].recv_bytes())
        except (EOFError, OSError):
            self._stop(i)
            return RunError("the environment's process has died")

    def _stop(self, *indices: int) -> None:
        stopping = [self._running.pop(i) for i in indices]
        for pipe, _ in stopping:
            pipe.close()
        deadline = time.monotonic() + CLOSING_SECONDS
        try:
            for _, process in stopping:
                process.join(max(0, deadline - time.monotonic()))
        finally:
            for _, process in stopping:
                with contextlib.suppress(ProcessLookupError):  # It has no group until it starts.
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()


def _serve(pipe: Connection, variants: Sequence[Any], render_mode: str | None) -> None:
    """Answer calls until the pipe closes, which it does however the trainer ends."""
    for number in STOP_SIGNALS:  # Slurm sends them to every process, and the trainer saves first.
        signal.signal(number, signal.SIG_IGN)
    _end_with_the_trainer()
    server = Server(variants, render_mode)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            pipe.send_bytes(server.answer(pipe.recv_bytes()))
    server.close()


def without_torch(variants: Sequence[Any]) -> list[SimpleNamespace]:
    """Environments' settings, in a form that another process can read without importing torch."""
    return [SimpleNamespace(**env.model_dump()) for env in variants]


def portable(error: Exception) -> Exception:
    """An error that can be sent to another process. An environment's own may not be pickled."""
    if isinstance(error, RunError | UsageError):
        return error
    sent = RuntimeError(f"the environment raised {error!r}")
    sent.add_note("".join(traceback.format_exception(error)))
    return sent


def _end_with_the_trainer() -> None:
    """Have this process, and any that its environment starts, killed when the trainer is gone.

    A shell waits for that. A thread could not: a frozen environment may hold Python's lock.
    """
    trainer = multiprocessing.parent_process()
    assert trainer is not None
    os.setpgid(0, 0)
    script = f"read line; sleep {CLOSING_SECONDS}; kill -s KILL 0"
    silent = subprocess.DEVNULL
    subprocess.Popen(
        ["/bin/sh", "-c", script], stdin=trainer.sentinel, stdout=silent, stderr=silent
    )
