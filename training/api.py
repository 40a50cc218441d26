"""Training and evaluating from Python."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch
from threadpoolctl import threadpool_limits

from ..common.errors import RunError, UsageError, blaming
from .checkpoints import run_folder
from .checkpoints.policy_file import load_policy
from .checkpoints.trained_policy import TrainedPolicy
from .datasets.data_frames import name_frame
from .envs.arguments import arguments_of
from .envs.generators import own_global_generators
from .envs.python_envs import Source, module_folder, name_of, using_source
from .evaluation.validation import Callback
from .logs.console import Console
from .plan import make_plan
from .reports import LITERAL, report
from .settings.overrides import Change
from .settings.request import Request, python_request
from .signals import Stop
from .trainer import Ending, run_plan

_ONE_AT_A_TIME = threading.RLock()
"""Runs share the process's generators and thread counts, so they take turns."""


@dataclass(frozen=True)
class Result:
    folder: Path
    summary: dict[str, Any]
    """As in `summary.json`."""
    policy: TrainedPolicy
    """The last one."""


def train(
    env: Source | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    callback: Callback | None = None,
    quiet: bool = False,
) -> Result:
    """Train on a preset, an id, a class, a function that makes an environment, or an instance.

    `settings` has the command's keys, dotted or nested, and `load_buffer` may be a DataFrame.
    `callback` gets each `Evaluation`, and returns true to stop. Ctrl-C saves the run before it
    raises KeyboardInterrupt.
    """
    settings = settings or {}
    if not isinstance(settings, Mapping):
        raise UsageError(
            f'settings must be a dict, such as {{"steps": 5000}}, not {settings!r:.80}'
        )
    if callback is not None and not callable(callback):
        raise UsageError(f"callback must be one function, not {callback!r:.80}")
    with _preserving_the_process():
        if hasattr(frame := settings.get("load_buffer"), "columns"):
            with blaming("load_buffer"):
                settings = {**settings, "load_buffer": name_frame(frame)}
        request = python_request(settings)
        if env is not None:
            without_file = {key: x for key, x in settings.items() if key != "config"}
            if "env" in python_request(without_file).groups:
                raise UsageError("the environment is given twice: leave env out of the settings")
            _add_env(request, env)
        typed = f"train({request.groups.get('env')!r}, {dict(settings)!r})"
        ending = run_request(request, typed, Console(quiet), Stop(guest=True), env, callback)
        if ending.signal is None:
            # Building it seeds torch's generator, from which another thread's run would draw.
            policy = load_policy(ending.folder, rebuild=True, trust=True)
            return Result(ending.folder, run_folder.read_summary(ending.folder), policy)
    if ending.signal == signal.SIGINT:
        raise KeyboardInterrupt
    signal.raise_signal(ending.signal)  # The run is saved, and the caller's handler is back.
    raise RunError(f"stopped by {ending.signal.name}, and saved in {ending.folder}")


def evaluate(
    run: str | os.PathLike[str] = "latest",
    *,
    env: Source | None = None,
    controller: str | Callable[..., Any] | None = None,
    quiet: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Do what the evaluate command does with these keys, and return the JSON that it writes.

    `env` takes the place of the run's environment, and gets its `env.kwargs` and wrappers.
    `controller` is called with an observation, and plays the same episodes as the policy.
    """
    options = {"run": run, **options}
    given = {key: str(x) for key, x in options.items() if key in LITERAL and x is not None}
    changes = [Change((k,), x) for k, x in options.items() if k not in LITERAL and "." not in k]
    changes += python_request({key: x for key, x in options.items() if "." in key}).changes
    with _preserving_the_process(), using_source(env):
        return report(given, changes, Console(quiet), env, controller)


def run_request(
    request: Request,
    typed: str,
    console: Console,
    stop: Stop,
    env: Source | None = None,
    callback: Callback | None = None,
) -> Ending:
    """Plan and train, for `train` and the train command. `typed` is the call, for the log."""
    with using_source(env), contextlib.ExitStack() as stack:
        return run_plan(make_plan(request, stack), typed, console, stop, callback)


def _add_env(request: Request, env: Source) -> None:
    request.groups["env"], request.env_arguments = name_of(env), arguments_of(env)
    if isinstance(env, gym.Env):
        request.changes.insert(0, Change(("eval", "share_env"), True))
    elif (folder := module_folder(env)) and not folder.is_relative_to(sys.prefix):
        request.places["launch_folder"] = str(folder)


@contextlib.contextmanager
def _preserving_the_process() -> Iterator[None]:
    """Leave the process's thread counts and global generators as they were."""
    with (
        _ONE_AT_A_TIME,
        own_global_generators(),
        torch.enable_grad(),
    ):
        count = torch.get_num_threads()
        with threadpool_limits(None):
            try:
                yield
            finally:
                torch.set_num_threads(count)
