"""Calling several environments at once, in this process or in one process each."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import time
import traceback
from collections.abc import Sequence
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Any

from threadpoolctl import threadpool_limits

from ...common.errors import RunError, UsageError
from ..signals import STOP_SIGNALS, interruptible
from .adapter import Adapter
from .factory import is_users, make_env
from .normalizers import Statistics

Call = tuple[int, tuple[Any, ...]]
"""Which environment, and the arguments."""
_CLOSING_SECONDS = 2
"""How long a process gets to close its environment, once the trainer has done with it."""


def open_adapter(settings: Any, render_mode: str | None = None) -> Adapter:
    with contextlib.ExitStack() as on_failure:
        env = on_failure.enter_context(contextlib.closing(make_env(settings, render_mode)))
        adapter = Adapter(env, settings.flatten, is_users(settings.id))
        on_failure.pop_all()
    return adapter


class DomainSwitch:
    """An environment for each domain, of which the one that was last reset is stepped."""

    def __init__(self, variants: Sequence[Any], render_mode: str | None) -> None:
        with contextlib.ExitStack() as on_failure:
            opened = (contextlib.closing(open_adapter(x, render_mode)) for x in variants)
            self.adapters = [on_failure.enter_context(adapter) for adapter in opened]
            on_failure.pop_all()

    def use_masks(self, offered: bool) -> None:
        for adapter in self.adapters:
            adapter.use_masks(offered)

    def reset(self, domain: int, seed: int, statistics: Statistics | None) -> Any:
        self.step = self.adapters[domain].step
        return self.adapters[domain].reset(seed, statistics)

    def replay(self, domain: int, seed: int, statistics: Statistics | None, actions: Any) -> Any:
        self.step = self.adapters[domain].step
        return self.adapters[domain].replay(seed, statistics, actions)


class LocalWorkers:
    def __init__(self, variants: Sequence[Any], render_modes: Sequence[str | None]) -> None:
        self.switches: list[DomainSwitch] = []
        try:
            self.switches.extend(DomainSwitch(variants, mode) for mode in render_modes)
        except BaseException:
            self.close()
            raise

    @interruptible
    def call(self, method: str, calls: Sequence[Call]) -> list[Any]:
        return [getattr(self.switches[stream], method)(*args) for stream, args in calls]

    def close(self) -> None:
        for switch in self.switches:
            for adapter in switch.adapters:
                adapter.close()


class ProcessWorkers:
    """Not Gymnasium's vector environments: they step all copies or none, and a resume needs one."""

    def __init__(self, variants: Sequence[Any], render_modes: Sequence[str | None]) -> None:
        context = multiprocessing.get_context("spawn")  # A fork would inherit the run's lock.
        self.pipes: list[Connection] = []
        self.processes: list[Any] = []
        plain = [SimpleNamespace(**env.model_dump()) for env in variants]  # These need no torch.
        for mode in render_modes:
            ours, theirs = context.Pipe()
            self.pipes.append(ours)
            self.processes.append(context.Process(target=_serve, args=(theirs, plain, mode)))
            self.processes[-1].start()
            theirs.close()

    @interruptible
    def call(self, method: str, calls: Sequence[Call]) -> list[Any]:
        try:
            for stream, args in calls:
                self.pipes[stream].send((method, args))
            results = [self.pipes[stream].recv() for stream, _ in calls]
        except (EOFError, OSError) as error:
            raise RuntimeError("an environment's process has died") from error
        for result in results:
            if isinstance(result, Exception):
                raise result
        return results

    def close(self) -> None:
        for pipe in self.pipes:
            pipe.close()
        deadline = time.monotonic() + _CLOSING_SECONDS
        try:
            for process in self.processes:
                process.join(max(0, deadline - time.monotonic()))
        finally:
            for process in self.processes:
                with contextlib.suppress(ProcessLookupError):  # It has no group until it starts.
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()


def _serve(pipe: Connection, variants: Sequence[Any], render_mode: str | None) -> None:
    """Answer calls until the pipe closes, which it does however the trainer ends."""
    for number in STOP_SIGNALS:  # Slurm sends them to every process, and the trainer saves first.
        signal.signal(number, signal.SIG_IGN)
    _end_with_the_trainer()
    threadpool_limits(1)
    workers = None
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            method, args = pipe.recv()
            try:
                workers = workers or LocalWorkers(variants, [render_mode])
                (result,) = workers.call(method, [(0, args)])
            except (RunError, UsageError) as error:
                result = error
            except Exception:
                result = RuntimeError(f"the environment raised:\n{traceback.format_exc()}")
            pipe.send(result)
    if workers is not None:
        workers.close()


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
