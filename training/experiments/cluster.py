"""A sweep's jobs on Slurm, or in submitit's local imitation of it."""

import math
import time
from collections.abc import Sequence
from typing import Any

import submitit
from submitit.slurm.slurm import SlurmInfoWatcher

from ...common.errors import RunError
from ..checkpoints import run_folder
from .launchers import Job

MAX_ARRAY = 1000
"""Slurm usually refuses an array of more than 1,001 jobs."""
_OF_EVERY_EXECUTOR = (
    "name", "timeout_min", "nodes", "tasks_per_node", "cpus_per_task", "gpus_per_node", "mem_gb",
    "stderr_to_stdout",
)  # fmt: skip
_ENDED = (
    "BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY",
    "TIMEOUT",
)  # fmt: skip


class _Watcher(SlurmInfoWatcher):
    """submitit takes each state that it does not know, such as SUSPENDED, for a job's end."""

    def is_done(self, job_id: str, mode: str = "standard") -> bool:
        return self.get_state(job_id, mode).upper().startswith(_ENDED)


class OnCluster:
    def __init__(self, kind: str, options: dict[str, Any]) -> None:
        """`kind` is slurm or local, and `options` are those of Hydra's launcher of that name."""
        own = {k if k in _OF_EVERY_EXECUTOR else f"{kind}_{k}": x for k, x in options.items()}
        folder, limit = own.pop(f"{kind}_submitit_folder"), f"{kind}_max_num_timeout"
        first = {limit: own.pop(limit)} if limit in own else {}
        self.executor = submitit.AutoExecutor(folder, kind, **first)
        self.executor.update_parameters(**own)
        self.width: int = options.get("array_parallelism", MAX_ARRAY)
        self.running: list[tuple[Any, Job]] = []
        self.watcher = _Watcher(delay_s=60)

    def submit(self, jobs: Sequence[Job]) -> None:
        """All at once, so that they go on if this command is stopped."""
        arrays = math.ceil(len(jobs) / MAX_ARRAY)
        for index in range(arrays):
            part = jobs[index * len(jobs) // arrays : (index + 1) * len(jobs) // arrays]
            self.executor.update_parameters(slurm_array_parallelism=max(1, self.width // arrays))
            try:
                tickets: list[Any] = self.executor.submit_array(part)
            except submitit.core.utils.FailedJobError as error:
                queued = f" {len(self.running):,} jobs are queued, and go on." * bool(self.running)
                raise RunError(
                    f"the cluster refused a job: {str(error).strip()}{queued}"
                ) from error
            for ticket in tickets:
                if isinstance(ticket, submitit.SlurmJob):
                    vars(ticket)["watcher"] = self.watcher
                    self.watcher.register_job(ticket.job_id)
            self.running += zip(tickets, part, strict=True)

    def wait(self) -> list[Job]:
        while self.running:
            if ended := {ticket: job for ticket, job in self.running if ticket.done()}:
                self.running = [entry for entry in self.running if entry[0] not in ended]
                for ticket, job in ended.items():
                    _report(ticket, job)
                return list(ended.values())
            time.sleep(1)
        return []

    def close(self) -> None:
        pass


def _report(ticket: Any, job: Job) -> None:
    """Print how a job ended, since its own output is in a log on the cluster."""
    if ticket.exception() is not None:
        job.fail(f"its job ended as {ticket.state}. See {ticket.paths.stdout.parent}")
    elif (reason := run_folder.read_failure(job.folder)) is not None:
        job.fail(reason)
    elif run_folder.finished_steps(job.folder):
        job.announce()
