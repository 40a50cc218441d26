"""From `hydra/launcher=` and its keys to a pool of jobs.

Hydra composes the launcher's settings. Its own launchers report nothing until every job has ended,
and give up at the first that is killed, so they do not run the jobs.
"""

import contextlib
import importlib.util
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import hydra
import joblib
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from ....common.errors import UsageError
from ...checkpoints.run_folder import LAUNCHER
from ...logs.console import Console
from ...optional_packages import not_installed
from ...settings import catalog
from ...settings.compose import own_hydra
from ...settings.overrides import plain
from ...settings.request import key_of
from ...signals import Stop
from .pools import InTurn, OnCores, Pool

_KINDS = {
    "BasicLauncher": "basic", "JoblibLauncher": "joblib",
    "LocalLauncher": "local", "SlurmLauncher": "slurm",
}  # fmt: skip
_LAUNCHERS = ("basic", "joblib", "submitit_local", "submitit_slurm")


class Launcher:
    """Making one checks the arguments that begin with `hydra`, and writes nothing."""

    def __init__(self, arguments: Sequence[str], console: Console) -> None:
        self.arguments = arguments
        chosen = [a.partition("=")[2] for a in arguments if a.startswith("hydra/launcher=")]
        wanted = chosen[-1] if chosen else "basic"
        if re.match("slurm|submitit", wanted) and not importlib.util.find_spec("submitit"):
            raise not_installed("submitit", "slurm")
        choices = ", ".join([*_LAUNCHERS, *catalog.names("hydra/launcher")])
        try:
            options, self.environment = self._compose(Path())
        except HydraException as error:
            problem = " ".join(str(error).splitlines()[:1]).rstrip(".")
            hint = f". The launchers are: {choices}" if "hydra/launcher" in problem else ""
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
                console.say(f"Warning: {key} has no effect. Of joblib's keys only n_jobs has one.")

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
