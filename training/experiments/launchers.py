"""A sweep's jobs, and where they run: one after another, on several cores, or on a cluster."""

import collections
import contextlib
import gc
import importlib.util
import multiprocessing
import multiprocessing.connection
import os
import re
import shutil
import signal
import threading
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import hydra
import joblib
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.utils import env_override
from hydra.errors import HydraException

from ...common.errors import FAILURES, MISTAKES, DivergedError, UsageError
from ..checkpoints import run_folder
from ..checkpoints.run_folder import LAUNCHER
from ..evaluation.validation import Callback
from ..logs.console import Console, format_score
from ..optional_packages import not_installed
from ..plan import make_plan
from ..replay.memories import RAM_SHARE
from ..settings import catalog
from ..settings.files import own_hydra
from ..settings.overrides import key_of, plain
from ..settings.request import Request
from ..signals import Interrupted, Stop
from ..trainer import run_plan


@dataclass(frozen=True)
class Job:
    """A run whose settings are in its folder. If it fails, it says why and returns."""

    folder: Path
    command: str
    buffer_timeout: float
    environment: dict[str, str]
    callback: Callback | None = None
    label: str = ""
    """A search trial's values, which its folder's name does not show."""
    ram_share: float = RAM_SHARE

    def run(self, stop: Stop, quiet: bool = True) -> bool:
        """Returns whether a signal cut the run short."""
        # The command wrote these settings itself, and a node may not see the user's list of runs.
        places: dict[str, str | None] = {"resume": str(self.folder), "trust": "true"}
        places["load_buffer_timeout"] = str(self.buffer_timeout)
        try:
            with contextlib.ExitStack() as stack:
                stack.enter_context(stop.listening())
                stack.enter_context(env_override(self.environment))
                plan = replace(make_plan(Request(places=places), stack), ram_share=self.ram_share)
                ending = run_plan(plan, self.command, Console(quiet), stop, self.callback)
        except Interrupted:  # Before its first step.
            return True
        except Exception as error:
            explained = isinstance(error, MISTAKES + FAILURES)
            if not explained:
                traceback.print_exc()
            if isinstance(error.__cause__, DivergedError):
                (self.folder / run_folder.DIVERGED).touch()
            self.fail(str(error) if explained else repr(error))
            return False
        if ending.signal is not None:
            self._say("saved")
            return True
        self.announce()
        return False

    def announce(self) -> None:
        """Say how the finished run scored."""
        summary = run_folder.read_summary(self.folder)
        score = summary["eval_return"]
        early = f", stopped at step {summary['steps']:,}" * (summary["stopped_by"] != "steps")
        if summary["stopped_by"] == "callback":
            self._say("pruned", f", with {format_score(score)} at step {summary['steps']:,}")
        else:
            self._say("finished" if score is None else format_score(score), early)

    def fail(self, reason: str) -> None:
        self._say("failed", f": {reason}")
        run_folder.note_failure(self.folder, reason)

    def __call__(self) -> None:
        """Run the job on a cluster's node, for submitit."""
        stopped = self.run(stop := Stop(), quiet=False)
        # The run is saved, and submitit's own handlers are back.
        if stopped and signal.SIGUSR2 in stop.received:
            signal.raise_signal(signal.SIGUSR2)  # Time is nearly up: submitit requeues the job.
        elif stopped and signal.SIGTERM in stop.received:
            # Slurm requeues a job that it pre-empted. Returning would tell submitit that it ended.
            raise SystemExit(128 + signal.SIGTERM)

    def checkpoint(self) -> Any:
        """Give submitit the job to requeue: this one, which finds its checkpoint by itself."""
        import submitit

        return submitit.helpers.DelayedSubmission(self)

    def _say(self, outcome: str, more: str = "") -> None:
        Console().say(f"  {outcome:<9} {f'{self.folder.name} {self.label}'.strip()}{more}")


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
            pipe.send(replace(job, ram_share=job.ram_share / self.width))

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


_KINDS = {
    "BasicLauncher": "basic", "JoblibLauncher": "joblib",
    "LocalLauncher": "local", "SlurmLauncher": "slurm",
}  # fmt: skip
_LAUNCHERS = ("basic", "joblib", "submitit_local", "submitit_slurm")


class Launcher:
    """The launcher that the `hydra` arguments choose. Making one only checks them."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self.arguments = arguments
        chosen = [a.partition("=")[2] for a in arguments if a.startswith("hydra/launcher=")]
        wanted = chosen[-1] if chosen else "basic"
        if re.match("slurm|submitit", wanted) and not importlib.util.find_spec("submitit"):
            raise not_installed("submitit", "slurm")
        choices = ", ".join(known := [*_LAUNCHERS, *catalog.names("hydra/launcher")])
        try:
            options, self.environment = self._compose(Path())
        except HydraException as error:
            problem = " ".join(str(error).splitlines()[:1]).rstrip(".")
            hint = f". The launchers are: {choices}" if wanted not in known else ""
            raise UsageError(problem + hint) from error
        if (kind := _KINDS.get(options["_target_"].rpartition(".")[2])) is None:
            raise UsageError(
                f"hydra/launcher={wanted} cannot be used. The launchers are: {choices}"
            )
        self.kind, self.on_cluster = kind, kind in ("local", "slurm")
        if options.get("n_jobs") == 0:
            raise UsageError("hydra.launcher.n_jobs=0 would run nothing. -1 means every core")
        if kind == "slurm" and not shutil.which("sbatch"):
            raise UsageError(f"hydra/launcher={wanted} needs Slurm, but there is no sbatch here")
        for key in map(key_of, arguments if kind == "joblib" else ()):
            if key.startswith("hydra.launcher.") and key != "hydra.launcher.n_jobs":
                raise UsageError(f"{key} would have no effect. Of joblib's keys, give only n_jobs")

    @contextlib.contextmanager
    def open(self, sweep: Path, stop: Stop) -> Iterator[Pool]:
        """On this machine, a signal makes the runs under way save and end, and starts no more."""
        with contextlib.suppress(OSError):  # Then no run can be written either, and each says so.
            (sweep / LAUNCHER).mkdir(exist_ok=True)
        options, _ = self._compose(sweep)
        del options["_target_"]
        if self.on_cluster:
            from .cluster import OnCluster

            yield OnCluster(self.kind, options)
            return
        cores = joblib.effective_n_jobs(options["n_jobs"]) if self.kind == "joblib" else None
        pool = InTurn(stop) if cores is None else OnCores(stop, cores)
        with stop.listening(), contextlib.closing(pool):
            yield pool

    def _compose(self, sweep: Path) -> tuple[dict[str, Any], dict[str, str]]:
        """The launcher's options, and the environment variables of its jobs."""
        folder = QuotedString(str(sweep / LAUNCHER).replace("${", r"\${"), Quote.single)
        words = [f"hydra.sweep.dir={folder.with_quotes()}", *self.arguments]
        with own_hydra():
            config = hydra.compose(None, words, return_hydra_config=True).hydra
        return plain(config.launcher, resolve=True), plain(config.job.env_set, resolve=True)
