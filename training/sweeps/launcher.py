"""Handing a sweep's runs to one of Hydra's launchers: in turn, on local cores, or on Slurm."""

import contextlib
import importlib.util
import os
import re
import shutil
import signal
from collections.abc import Sequence
from pathlib import Path

import hydra
import psutil
from hydra._internal.callbacks import Callbacks
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.types import HydraContext, RunMode

from ...common.errors import RunError, UsageError
from ..config import catalog
from ..config.compose import own_hydra
from ..envs.extras import not_installed
from ..monitor.signals import Stop
from ..saving.run_folder import LAUNCHER
from .job import Job

_LAUNCHERS = ("basic", "joblib", "submitit_local", "submitit_slurm")


class Launcher:
    """Making one checks the arguments that begin with `hydra`, and writes nothing."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self.arguments = arguments
        chosen = [a.partition("=")[2] for a in arguments if a.startswith("hydra/launcher=")]
        wanted = chosen[-1] if chosen else "basic"
        if re.match("slurm|submitit", wanted) and not importlib.util.find_spec("submitit"):
            raise not_installed("submitit", "slurm")
        try:
            with own_hydra():
                config = hydra.compose("sweep", list(arguments), return_hydra_config=True)
        except HydraException as error:
            choices = ", ".join([*_LAUNCHERS, *catalog.names("hydra/launcher")])
            problem = " ".join(str(error).splitlines()[:1]).rstrip(".")
            hint = f". The launchers are: {choices}" if "hydra/launcher" in problem else ""
            raise UsageError(problem + hint) from error
        if config.hydra.launcher.get("n_jobs") == 0:
            raise UsageError("hydra.launcher.n_jobs=0 would run nothing. -1 means every core")
        self.target: str = config.hydra.launcher._target_
        self.on_cluster = "submitit" in self.target
        if self.target.endswith("SlurmLauncher") and not shutil.which("sbatch"):
            raise UsageError(f"hydra/launcher={wanted} needs Slurm, but there is no sbatch here")

    def launch(self, sweep: Path, names: Sequence[str], command: str, options: list[str]) -> Stop:
        """Returns when every run has ended. A signal makes local runs save and end early."""
        stop = Stop(_tell_workers if "joblib" in self.target else lambda: None)
        job = Job(sweep, command, options, self.on_cluster, stop, os.getpid())
        folder = f"hydra.sweep.dir={_quoted(str(sweep / LAUNCHER))}"
        with (
            own_hydra() as engine,
            contextlib.nullcontext() if self.on_cluster else stop.listening(),
        ):
            # Not through Hydra's sweeper, which would first compose every job again, on one core.
            config = engine.compose_config("sweep", [folder, *self.arguments], RunMode.MULTIRUN)
            context = HydraContext(engine.config_loader, Callbacks(config))
            launcher = Plugins.instance().instantiate_launcher(context, job, config)
            try:
                for result in launcher.launch([[f"run={_quoted(name)}"] for name in names], 0):
                    _ = result.return_value  # Raises what the job raised.
            except RuntimeError as error:  # A worker was killed, or the cluster refused a job.
                if stop.signal is None:
                    raise RunError(f"the launcher gave up: {str(error).strip()}") from error
        return stop


def _quoted(text: str) -> str:
    return QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()


def _tell_workers() -> None:
    """Ctrl-C reaches them by itself, but `kill` reaches this process alone."""
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.NoSuchProcess):
            child.send_signal(signal.SIGTERM)
