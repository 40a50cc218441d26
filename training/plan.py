"""What a request comes to: a new run, an old one continued, or a branch of one."""

import contextlib
import re
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ..common.errors import UsageError
from .checkpoints import run_folder
from .checkpoints.same_run import continued, disagreements, first_keys, inherited_groups, named_keys
from .datasets.minari_files import PREFIX as MINARI
from .settings.compose import amend, compose
from .settings.overrides import as_path
from .settings.request import EVERYTHING, SOURCES, Request
from .settings.schema import CHANGEABLE, Settings, fixed_differences, flatten


@dataclass(frozen=True)
class Plan:
    settings: Settings
    folder: Path | None
    """None for a new one under `outputs/`."""
    buffer_timeout: float
    continuing: bool = False
    """Whether `folder` already holds this run."""
    branch_from: Path | None = None
    given: Collection[str] = (EVERYTHING,)
    """The keys that the user named, which a new run records."""


def make_plan(request: Request, stack: contextlib.ExitStack | None = None) -> Plan:
    """Decide, and write nothing. A folder that is continued is claimed until `stack` closes."""
    if (resume := request.places.get("resume")) is not None:
        return _plan_to_resume(run_folder.find_run("resume", resume), request, stack)
    name, timeout = request.places.get("out"), request.buffer_timeout
    out = None if name is None else as_path(name)
    if name is not None and "${" in name:
        out = fill_in(name, settings_for(request))
    if out is None or not _claim_if_run(out, stack):
        return Plan(settings_for(request), out, timeout, given=named_keys(request))

    saved = run_folder.read_settings(out)
    first = first_keys(out, saved)
    asked = settings_for(request, inherited_groups(saved, first), saved)
    keys = first | named_keys(request)
    if fixed_differences(saved, asked):  # Otherwise it is the same run, however it is spelled.
        check_same_run(out, disagreements(saved, asked, request, keys))
    return Plan(continued(saved, asked, keys), out, timeout, continuing=True)


def settings_for(
    request: Request, groups: dict[str, str] | None = None, saved: Settings | None = None
) -> Settings:
    """A new run's settings. `groups` are default choices, and `saved` says what `latest` was."""
    paths = {key: request.places[key] for key in SOURCES if key in request.places}
    for key, name in paths.items():
        # Absolute, so that a run killed before its first checkpoint can restart from anywhere.
        if name == "latest" and saved is not None and getattr(saved, key) is not None:
            paths[key] = getattr(saved, key)
        elif name is not None and not name.startswith(MINARI):
            path = run_folder.find_run(key, name) if name == "latest" else as_path(name)
            paths[key] = str(path.absolute())
    if request.launch_folder is not None:
        paths["launch_folder"] = request.launch_folder
    defaults = groups if groups and request.whole is None else {}
    return compose(defaults | request.groups, request.changes, paths, request.whole)


def fill_in(out: str, settings: Settings) -> Path:
    """`out` with each ${key} that is a setting or a choice replaced. Other text stays as typed."""
    if "${hydra" in out:
        raise UsageError(f"out={out}: Hydra's own values are not available. Use a key: ${{seed}}")
    values = dict(flatten(settings.model_dump())) | settings.choices
    return as_path(re.sub(r"\$\{(.*?)\}", lambda m: str(values.get(m[1], m[0])), fill_in_time(out)))


def fill_in_time(out: str) -> str:
    return re.sub(r"\$\{now:(.*?)\}", lambda match: time.strftime(match[1]), out)


def check_same_run(path: Path, changed: list[str]) -> None:
    if changed:
        shown = ", ".join(changed[:4]) + (" and more" if len(changed) > 4 else "")
        raise UsageError(
            f"the run in {path} cannot change {shown}. It may change {', '.join(CHANGEABLE)}.\n"
            f"For other settings, start a new run from its experience with load_buffer={path}"
        )


def _plan_to_resume(path: Path, request: Request, stack: contextlib.ExitStack | None) -> Plan:
    for key in SOURCES:
        if request.places.get(key) is not None:
            raise UsageError(f"resume= continues a run and {key}= starts a new one: give just one")
    in_place = run_folder.is_run(path) and _claim_if_run(path, stack)
    saved = run_folder.read_settings(path)
    base = saved if request.whole is None else compose({}, [], None, request.whole)
    settings = amend(base, request.groups, request.changes)
    name = request.places.get("out")
    out = None if name is None else fill_in(name, settings)
    if in_place and out is not None and out.resolve() != path.resolve():
        raise UsageError("resume= continues a run in its own folder; to branch, name a checkpoint")
    renamed = [
        f"{group} ({saved.choices[group]} to {settings.choices[group]})"
        for group in request.groups
        if saved.choices[group] != settings.choices[group]
    ]
    check_same_run(path, renamed + fixed_differences(saved, settings))
    if in_place:
        return Plan(settings, path, request.buffer_timeout, continuing=True)
    if out is not None and _claim_if_run(out, stack):
        check_same_run(out, fixed_differences(run_folder.read_settings(out), settings))
        return Plan(settings, out, request.buffer_timeout, continuing=True, branch_from=path)
    return Plan(settings, out, request.buffer_timeout, branch_from=path)


def _claim_if_run(folder: Path, stack: contextlib.ExitStack | None) -> bool:
    """Whether `folder` holds a run. Any other contents are refused."""
    if not run_folder.is_run(folder):
        run_folder.check_unused(folder)
        return False
    if stack is not None:
        stack.enter_context(run_folder.claim(folder))
    return True
