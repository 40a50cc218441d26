"""Calling several environments at once, in this process or in one process each."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol, TypeVar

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
_CLOSING_SECONDS = 2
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
    """One copy of the environment in each domain. The one that was last reset is stepped."""

    def __init__(self, variants: Sequence[Any], render_mode: str | None) -> None:
        with contextlib.ExitStack() as on_failure:
            opened = (contextlib.closing(Adapter(x, render_mode)) for x in variants)
            self.adapters = [on_failure.enter_context(adapter) for adapter in opened]
            on_failure.pop_all()
        self._env, self._is_new = self.adapters[0], True

    def reset(self, start: Start) -> Begun:
        if self._is_new and start.env_states is not None:
            for adapter, state in zip(self.adapters, start.env_states, strict=True):
                adapter.carryover.restore(state)
        self._env, self._is_new = self.adapters[start.domain], False
        if start.masked:
            self._env.use_masks()
        states = [adapter.carryover.state() for adapter in self.adapters]
        obs = self._env.reset(start.seed, start.statistics)
        return Begun(obs, states, self._env.carryover.attributes())

    def step(self, action: Any, kept: Sequence[str]) -> Outcome:
        return self._env.step(action, kept)

    def replay(self, start: Start, actions: np.ndarray) -> tuple[Begun, Any, float] | None:
        """The reset, and the observation and return after `actions`. None if the episode ends."""
        self._is_new = True
        begun = self.reset(start)
        obs, total = begun.obs, 0.0
        for action in actions:
            outcome = self._env.step(action)
            if outcome.terminated or outcome.truncated:
                return None
            obs, total = outcome.next_obs, total + outcome.own_reward
        return begun, obs, total

    def close(self) -> None:
        for adapter in self.adapters:
            adapter.close()


class Workers(Protocol):
    def call(self, method: Callable[..., T], calls: Calls) -> dict[int, T | Exception]:
        """Call a method of `Worker` on some workers. One that fails returns its exception."""

    def close(self) -> None: ...


class LocalWorkers:
    def __init__(self, variants: Sequence[Any], render_modes: Sequence[str | None]) -> None:
        self.workers: list[Worker] = []
        try:
            self.workers.extend(Worker(variants, mode) for mode in render_modes)
        except BaseException:
            self.close()
            raise

    @interruptible
    def call(self, method: Callable[..., T], calls: Calls) -> dict[int, T | Exception]:
        return {i: attempt(method, self.workers[i], *args) for i, args in calls.items()}

    def close(self) -> None:
        for worker in self.workers:
            worker.close()


class ProcessWorkers:
    """A process for each worker. One that has died is started again at its next call.

    Gymnasium's vector environments will not do: they step all copies or none.
    """

    def __init__(self, variants: Sequence[Any], render_modes: Sequence[str | None]) -> None:
        self._variants = [SimpleNamespace(**env.model_dump()) for env in variants]  # No torch.
        self._render_modes = render_modes
        self._running: dict[int, tuple[Connection, Any]] = {}

    @interruptible
    def call(self, method: Callable[..., T], calls: Calls) -> dict[int, T | Exception]:
        for i, args in calls.items():
            pipe = self._running[i][0] if i in self._running else self._start(i)
            with contextlib.suppress(OSError):  # Receiving finds that the process has died.
                pipe.send((method, args))
        return {i: self._receive(i) for i in calls}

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
            return self._running[i][0].recv()
        except (EOFError, OSError):
            self._stop(i)
            return RunError("the environment's process has died")

    def _stop(self, *indices: int) -> None:
        stopping = [self._running.pop(i) for i in indices]
        for pipe, _ in stopping:
            pipe.close()
        deadline = time.monotonic() + _CLOSING_SECONDS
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
    threadpool_limits(1)
    worker = None
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            method, args = pipe.recv()
            try:
                worker = worker or Worker(variants, render_mode)
                result = method(worker, *args)
            except Exception as error:
                result = portable(error)
            pipe.send(result)
    if worker is not None:
        worker.close()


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
    script = f"read line; sleep {_CLOSING_SECONDS}; kill -s KILL 0"
    silent = subprocess.DEVNULL
    subprocess.Popen(
        ["/bin/sh", "-c", script], stdin=trainer.sentinel, stdout=silent, stderr=silent
    )
