"""One run of a sweep, in whichever process the launcher has put it."""

import contextlib
import functools
import gc
import os
import signal
import traceback
from dataclasses import dataclass
from pathlib import Path

from omegaconf import DictConfig

from ...common.errors import FAILURES, MISTAKES
from ..config.plan import make_plan
from ..config.request import read_request
from ..monitor.console import Console
from ..monitor.lifecycle import carry_out
from ..monitor.signals import Stop
from ..saving import run_folder


@dataclass
class Job:
    """Hydra's task function. A run that fails is reported, and the others go on."""

    sweep: Path
    command: str
    options: list[str]
    """Arguments that are no part of a run's settings."""
    on_cluster: bool
    stop: Stop
    launcher_pid: int

    def __call__(self, config: DictConfig) -> None:
        folder = self.sweep / config.run
        if not self.on_cluster:
            stop = self.stop if os.getpid() == self.launcher_pid else _workers_stop()
            if stop.signal is None and self.stop.signal is None:
                self._train(folder, stop)
            return
        with (stop := Stop()).listening():
            stopped = self._train(folder, stop)
        # The run is saved, and submitit's own handlers are back.
        if stopped and signal.SIGUSR2 in stop.received:
            signal.raise_signal(signal.SIGUSR2)  # Time is nearly up: submitit requeues the job.
        elif stopped and signal.SIGTERM in stop.received:
            # Slurm requeues a job that it pre-empted. Returning would tell submitit that it ended.
            raise SystemExit(128 + signal.SIGTERM)

    def _train(self, folder: Path, stop: Stop) -> bool:
        """Returns whether a signal cut the run short."""
        report = Console()
        try:
            with contextlib.ExitStack() as stack:
                plan = make_plan(read_request([f"resume={folder}", *self.options]), stack)
                console = Console(quiet=not self.on_cluster)
                stopped = carry_out(plan, self.command, console, stop).signal is not None
        except Exception as error:
            reason = str(error)
            if not isinstance(error, MISTAKES + FAILURES):
                reason = repr(error)
                traceback.print_exc()
            report.say(f"  failed    {folder.name}: {reason}")
            run_folder.note_failure(folder, reason)
            return False
        if stopped:
            report.say(f"  saved     {folder.name}")
        else:
            score = run_folder.read_summary(folder)["eval_return"]
            report.say(
                f"  {'finished' if score is None else format(score, '.4g'):<9} {folder.name}"
            )
        return stopped


@functools.cache
def _workers_stop() -> Stop:
    """A worker listens for the rest of its life, so that once stopped it starts no other run."""
    gc.freeze()  # Or each collection would go through all that torch has imported.
    stop = Stop()
    stop.listen()
    return stop
