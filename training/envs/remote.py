"""Workers on a Ray cluster, with Relive and the user's modules sent along."""

import contextlib
import logging
import pickle
import shutil
import socket
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ...common.errors import RunError, UsageError
from ..optional_packages import naming_extras
from ..settings.code_version import own_files
from ..signals import interruptible
from .workers import CLOSING_SECONDS, Calls, Server, Workers, without_torch

_RELIVE = Path(__file__).resolve().parents[2]
_PLACEMENT = {"scheduling_strategy": "SPREAD", "num_cpus": 0.01}
"""With a whole CPU each, actors would wait for ever once the cluster had lost too many."""


@contextlib.contextmanager
def connected(address: str, modules: Iterable[str]) -> Iterator[Callable[..., Workers]]:
    """Join the cluster, send it these modules, and give what opens workers there."""
    with naming_extras():
        import ray

    if ray.is_initialized():
        raise UsageError("remote= connects to Ray itself, so call ray.shutdown() first")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        _gather(modules, Path(folder))
        stack.callback(ray.shutdown)
        try:
            if (url := urlsplit("//" + address.removeprefix("ray://"))).port:
                # Ray would keep trying a mistyped address for many minutes.
                socket.create_connection((url.hostname, url.port), timeout=10).close()
            ray.init(address, runtime_env={"working_dir": folder}, logging_level=logging.ERROR)
        except (OSError, ValueError, RuntimeError) as error:
            raise UsageError(f"remote={address}: {error}") from error
        yield partial(RayWorkers, ray)


def _gather(modules: Iterable[str], folder: Path) -> None:
    """Copy the code that the workers import. A package goes whole, with its data."""
    ours = ("agents", "common", "configs", "memory", "training")
    items = {folder / "relive" / name: _RELIVE / name for name in ours}
    for target, source in (items | {folder / x.name: x for x in own_files(modules)}).items():
        if source.is_dir():
            shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__", ".*"))
        else:
            shutil.copy(source, target)
    (folder / "relive" / "__init__.py").touch()


class RayWorkers(Workers):
    """An actor for each worker. One that is lost is opened at its next call, on any live node."""

    def __init__(
        self, ray: Any, variants: Sequence[Any], render_modes: Sequence[str | None]
    ) -> None:
        self._ray, self._class = ray, ray.remote(**_PLACEMENT)(Server)
        self._variants, self._render_modes = without_torch(variants), render_modes
        self._actors: dict[int, Any] = {}

    def send(self, method: Callable[..., Any], calls: Calls) -> None:
        for i in self._open(calls):
            self._wait(i, self._actors[i].__ray_ready__.remote())
        self._open(calls)  # Again, if Ray chose a node that it had yet to find dead.
        # Pickled here, since the arrays that Ray hands over are read-only.
        requests = {i: pickle.dumps((method, args)) for i, args in calls.items()}
        self._sent = {i: self._actors[i].answer.remote(x) for i, x in requests.items()}

    @interruptible
    def receive(self) -> dict[int, Any]:
        found = {i: self._wait(i, answer) for i, answer in self._sent.items()}
        return {i: x if isinstance(x, RunError) else pickle.loads(x) for i, x in found.items()}

    def close(self) -> None:
        actors, self._actors = [*self._actors.values()], {}
        with contextlib.suppress(ConnectionError):  # The cluster may be gone.
            if closing := [actor.close.remote() for actor in actors]:
                self._ray.wait(closing, num_returns=len(closing), timeout=CLOSING_SECONDS)
            for actor in actors:
                self._ray.kill(actor)

    def _open(self, calls: Calls) -> set[int]:
        new = calls.keys() - self._actors.keys()
        for i in new:
            self._actors[i] = self._class.remote(self._variants, self._render_modes[i])
        return new

    def _wait(self, i: int, answer: Any) -> Any:
        try:
            return answer.future().result()  # `ray.get` would not let `Interrupted` through.
        except self._ray.exceptions.RayError as error:
            self._ray.kill(self._actors.pop(i))
            return RunError(f"the environment's Ray actor is lost: {error}")
