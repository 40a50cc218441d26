"""Where a sweep's jobs run on this machine: one after another, or on several cores."""

import collections
import contextlib
import gc
import multiprocessing
import multiprocessing.connection
import os
import signal
import threading
from collections.abc import Sequence
from typing import Any, Protocol

from ...signals import Stop
from .job import Job


class Pool(Protocol):
    width: int
    """How many jobs it runs at once."""

    def submit(self, jobs: Sequence[Job]) -> None: ...

    def wait(self) -> list[Job]:
        """Returns some jobs as they end, however they end, and none when there are no more."""

    def close(self) -> None: ...


class InTurn:
    width = 1

    def __init__(self, stop: Stop) -> None:
        self.stop, self.queue = stop, collections.deque[Job]()

    def submit(self, jobs: Sequence[Job]) -> None:
        self.queue.extend(jobs)

    def wait(self) -> list[Job]:
        if not self.queue or self.stop.signal is not None:
            return []
        (job := self.queue.popleft()).run(self.stop)
        return [job]

    def close(self) -> None:
        pass


class OnCores:
    """Worker processes that take one job at a time. In joblib's pool, one death kills them all."""

    def __init__(self, stop: Stop, width: int) -> None:
        self.stop, self.width, self.queue = stop, width, collections.deque[Job]()
        self.workers: dict[Any, Any] = {}
        """The processes, by their pipes."""
        self.busy: dict[Any, Job] = {}
        self.told = False

    def submit(self, jobs: Sequence[Job]) -> None:
        self.queue.extend(jobs)

    def wait(self) -> list[Job]:
        while self.queue and len(self.busy) < self.width and self.stop.signal is None:
            self._start(self.queue.popleft())
        while self.busy:
            if self.stop.signal is not None and not self.told:
                self.told = True
                for process in self.workers.values():  # `kill` has reached this process alone.
                    process.terminate()
            ready = multiprocessing.connection.wait(list(self.busy), timeout=0.2)
            if ended := [x for x in self.busy if x in ready or not self.workers[x].is_alive()]:
                return [self._collect(pipe) for pipe in ended]
        return []

    def close(self) -> None:
        for process in self.workers.values():  # Only a second Ctrl-C leaves any of them busy.
            process.kill()
            process.join()

    def _start(self, job: Job) -> None:
        idle = (
            x for x, process in self.workers.items() if x not in self.busy and process.is_alive()
        )
        if (pipe := next(idle, None)) is None:
            context = multiprocessing.get_context("spawn")
            pipe, theirs = context.Pipe()
            self.workers[pipe] = context.Process(target=_work, args=(theirs,))
            self.workers[pipe].start()
            theirs.close()
        self.busy[pipe] = job
        with contextlib.suppress(ConnectionError):  # `wait` will find that it has died.
            pipe.send(job)

    def _collect(self, pipe: Any) -> Job:
        job = self.busy.pop(pipe)
        with contextlib.suppress(EOFError, ConnectionError):
            if pipe.poll():
                pipe.recv()
                return job
        (process := self.workers.pop(pipe)).join()
        pipe.close()
        if self.stop.signal is None:
            job.fail(_cause_of_death(process.exitcode))
        return job


def _cause_of_death(code: int) -> str:
    if code == -signal.SIGKILL:
        return "its process was killed, most likely for lack of RAM"
    return f"its process ended with {signal.strsignal(-code) if code < 0 else f'code {code}'}"


def _work(pipe: Any) -> None:
    gc.freeze()  # Or each collection would go through all that torch has imported.
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Between jobs there is nothing to save.
    threading.Thread(target=_stop_with_the_sweep, daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            pipe.recv().run(Stop())
            pipe.send(None)


def _stop_with_the_sweep() -> None:
    sweep = multiprocessing.parent_process()
    assert sweep is not None
    sweep.join()
    os.kill(os.getpid(), signal.SIGTERM)
