"""One run of a sweep, in whichever process the launcher has put it."""

import contextlib
import signal
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.utils import env_override

from ....common.errors import FAILURES, MISTAKES
from ...checkpoints import run_folder
from ...evaluation.validation import Callback
from ...logs.console import Console
from ...plan import make_plan
from ...settings.request import read_request
from ...signals import Interrupted, Stop
from ...trainer import carry_out


@dataclass(frozen=True)
class Job:
    """A run whose settings are in its folder. If it fails, it says why and returns."""

    folder: Path
    command: str
    options: list[str]
    """Arguments that are no part of a run's settings."""
    environment: dict[str, str]
    callback: Callback | None = None
    label: str = ""
    """What its folder's name does not say of it."""

    def run(self, stop: Stop, quiet: bool = True) -> bool:
        """Returns whether a signal cut the run short."""
        try:
            with contextlib.ExitStack() as stack:
                stack.enter_context(stop.listening())
                stack.enter_context(env_override(self.environment))
                plan = make_plan(read_request([f"resume={self.folder}", *self.options]), stack)
                ending = carry_out(plan, self.command, Console(quiet), stop, self.callback)
        except Interrupted:  # Before its first step.
            return True
        except Exception as error:
            explained = isinstance(error, MISTAKES + FAILURES)
            if not explained:
                traceback.print_exc()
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
            self._say("pruned", f", with {score:.5g} at step {summary['steps']:,}")
        else:
            self._say("finished" if score is None else f"{score:.5g}", early)

    def fail(self, reason: str) -> None:
        self._say("failed", f": {reason}")
        run_folder.note_failure(self.folder, reason)

    def __call__(self) -> None:
        """What submitit runs on a cluster's node."""
        stopped = self.run(stop := Stop(), quiet=False)
        # The run is saved, and submitit's own handlers are back.
        if stopped and signal.SIGUSR2 in stop.received:
            signal.raise_signal(signal.SIGUSR2)  # Time is nearly up: submitit requeues the job.
        elif stopped and signal.SIGTERM in stop.received:
            # Slurm requeues a job that it pre-empted. Returning would tell submitit that it ended.
            raise SystemExit(128 + signal.SIGTERM)

    def checkpoint(self) -> Any:
        """What submitit requeues: the same job, which finds its checkpoint by itself."""
        import submitit

        return submitit.helpers.DelayedSubmission(self)

    def _say(self, outcome: str, more: str = "") -> None:
        Console().say(f"  {outcome:<9} {f'{self.folder.name} {self.label}'.strip()}{more}")
