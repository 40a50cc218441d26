"""The plan for a request: a new run, an old one continued, or a branch of one.

A command repeats a run if the settings that it or the run's first command named are the same. The
others stay as they were saved, whatever defaults have changed since.
"""

import contextlib
import re
import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from ..common.errors import DamagedError, UsageError
from .checkpoints import run_folder
from .checkpoints.load_buffer import describe_source
from .datasets.minari_files import PREFIX as MINARI
from .envs.factory import canonical_id, peek_at_actions
from .envs.python_envs import FROM_PYTHON
from .envs.registry import is_atari
from .replay.memories import RAM_SHARE
from .settings import catalog
from .settings.combinations import check_settings
from .settings.defaults import Environments
from .settings.differences import CHANGEABLE, differences, fixed_differences, is_changeable
from .settings.files import read_domains
from .settings.merge import amend, merge
from .settings.offline import Sources
from .settings.overrides import SOURCES, Change, apply, as_path, overlaps
from .settings.request import EVERYTHING, Kept, Request
from .settings.schema import ColumnSettings, Logged, Settings, flatten
from .settings.trust import admit, calls_alike

ENVIRONMENTS = Environments(canonical_id, is_atari, peek_at_actions)
_RECORDS = {"choices", "env_arguments", "auto_capacity", "logged"}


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
    fallback: str | None = None
    """Why the run starts over from its last checkpoint on torch, after a failed audit."""
    hooked_at: int = -1
    """The last step that `log.hook` got before that audit."""
    ram_share: float = RAM_SHARE
    """The limit of an automatic capacity, if the run has not begun."""


def make_plan(request: Request, stack: contextlib.ExitStack | None = None) -> Plan:
    """Decide, and write nothing. A folder that is continued is claimed until `stack` closes."""
    if (resume := request.places.get("resume")) is not None:
        return _plan_to_resume(run_folder.find_run("resume", resume), request, stack)
    name, timeout = request.places.get("out"), request.options.load_buffer_timeout
    out = None if name is None else as_path(name)
    if name is not None and "${" in name:
        out = fill_in(name, settings_for(request))
    if out is None or not _claim_if_run(out, stack):
        return Plan(settings_for(request), out, timeout, given=named_keys(request))

    saved = run_folder.read_settings(out)
    first = run_folder.read_given(out, saved)
    asked = settings_for(request, saved, first)
    keys = first | named_keys(request)
    if fixed_differences(saved, asked):  # Otherwise it is the same run, however it is spelled.
        _check_same_run(out, disagreements(saved, asked, request, keys))
    _check_same_arguments(out, saved, request)
    return Plan(continued(out, saved, asked, request, keys), out, timeout, continuing=True)


def settings_for(
    request: Request, saved: Settings | None = None, first: Collection[str] = ()
) -> Settings:
    """A new run's settings, or those that a request asks of the `saved` run that it may repeat.

    That run keeps the agent, the memory, the schedules and the capacity that were the defaults,
    unless its `first` command named them, and the folder that `latest` was.
    """
    places = dict(request.places)
    for key in SOURCES:
        # Absolute, so that a run killed before its first checkpoint can restart from anywhere.
        if (name := places.get(key)) == "latest" and saved and getattr(saved, key) is not None:
            places[key] = getattr(saved, key)
        elif name is not None and not (name.startswith(MINARI) or name.endswith(FROM_PYTHON)):
            path = run_folder.find_run(key, name) if name == "latest" else as_path(name)
            places[key] = str(path.absolute())
    kept = inherited(saved, first, request) if saved else Kept()
    envs = ENVIRONMENTS._replace(
        sources=_sources(request := replace(request, places=places), saved)
    )
    return merge(request, envs, kept)


def _sources(request: Request, saved: Settings | None) -> Sources:
    """A `saved` run that is repeated needs its data no longer, so it is not opened again."""
    data, agent = (request.places.get(key, getattr(request.saved, key, None)) for key in SOURCES)
    theirs = None
    with contextlib.suppress(UsageError, DamagedError):  # Loading the agent will report it.
        if agent is not None:
            theirs = run_folder.read_settings(run_folder.find_run("load_agent", agent))
    if data is None:
        return Sources(agent=theirs)

    def describe(columns: ColumnSettings, spaces: bool) -> Logged:
        if saved and saved.logged and (saved.load_buffer, saved.has_no_env) == (data, spaces):
            return saved.logged
        return describe_source(data, request.options.load_buffer_timeout, columns, spaces)

    return Sources(describe, theirs if theirs and theirs.offline else None, theirs)


def inherited(saved: Settings, first: Collection[str], request: Request) -> Kept:
    """What was left to the defaults: choices on which other keys depend, and what follows steps."""
    groups = tuple(
        (group, saved.choices[group])
        for group in ("agent", "memory")
        if not _covers(first, f"choices.{group}") and saved.choices[group] in catalog.names(group)
    )
    named = {*first, *named_keys(request)}
    keeps_capacity = saved.wanted_capacity or "memory.capacity" not in named
    return Kept(
        groups,
        None if "schedule_steps" in named else saved.schedule_steps,
        saved.memory.capacity if keeps_capacity else None,
    )


def named_keys(request: Request) -> set[str]:
    """The keys that a request names, itself or through its file of domains."""
    name = request.groups.get("domains", "")
    in_file = dict(flatten(read_domains(as_path(name)))) if catalog.is_users(name) else {}
    return request.named() | in_file.keys()


def disagreements(saved: Settings, asked: Settings, request: Request, keys: set[str]) -> list[str]:
    """Each of `keys` that makes `asked`, the request's settings today, another run, in words."""
    found = differences(saved, asked)
    # An id may have gained a preset, and a preset may have moved to a newer id.
    same_preset = catalog.find("env", request.groups.get("env", "")) == saved.choices["env"]
    found.pop("choices.env", None)
    if not same_preset:
        keys = keys | {"env.id"}
    if overlaps("domains.variants", keys):
        keys = keys | {"the domains"}
    return [
        words.removeprefix("choices.")
        for key, words in found.items()
        if _covers(keys, key) and (key.startswith("choices.") or not is_changeable(key))
    ]


def continued(
    folder: Path, saved: Settings, asked: Settings, request: Request, keys: Collection[str]
) -> Settings:
    """`saved`, with those of `keys` that a resumed run may change taken from `asked`."""
    if not calls_alike(saved, asked):  # Otherwise the user has just named all its code.
        admit(saved, folder, request.options.trust)
    config, wishes = saved.model_dump(), asked.model_dump(exclude=_RECORDS)
    changes = [
        Change(tuple(key.split(".")), value)
        for key, value in flatten(wishes)
        if is_changeable(key) and (key == "launch_folder" or _covers(keys, key))
    ]
    apply(config, changes)
    return check_settings(config)


def fill_in(out: str, settings: Settings) -> Path:
    """`out` with each ${key} that is a setting or a choice replaced. Other text stays as typed."""
    if "${hydra" in out:
        raise UsageError(f"out={out}: Hydra's own values are not available. Use a key: ${{seed}}")
    values = dict(flatten(settings.model_dump())) | settings.choices
    return as_path(re.sub(r"\$\{(.*?)\}", lambda m: str(values.get(m[1], m[0])), fill_in_time(out)))


def fill_in_time(out: str) -> str:
    return re.sub(r"\$\{now:(.*?)\}", lambda match: time.strftime(match[1]), out)


def _plan_to_resume(path: Path, request: Request, stack: contextlib.ExitStack | None) -> Plan:
    for key in SOURCES:
        if request.places.get(key) is not None:
            raise UsageError(f"resume= continues a run and {key}= starts a new one: give just one")
    in_place = run_folder.is_run(path) and _claim_if_run(path, stack)
    timeout = request.options.load_buffer_timeout
    saved = run_folder.runnable_settings(path, request.options.trust)
    base = saved if request.saved is None else merge(Request(saved=request.saved), ENVIRONMENTS)
    settings = amend(base, request, ENVIRONMENTS)
    name = request.places.get("out")
    out = None if name is None else fill_in(name, settings)
    if in_place and out is not None and out.resolve() != path.resolve():
        raise UsageError("resume= continues a run in its own folder; to branch, name a checkpoint")
    renamed = [
        f"{group} ({saved.choices[group]} to {settings.choices[group]})"
        for group in request.groups
        if saved.choices[group] != settings.choices[group]
    ]
    _check_same_run(path, renamed + fixed_differences(saved, settings))
    _check_same_arguments(path, saved, request)
    if in_place:
        return Plan(settings, path, timeout, continuing=True)
    if out is not None and _claim_if_run(out, stack):
        _check_same_run(out, fixed_differences(run_folder.read_settings(out), settings))
        return Plan(settings, out, timeout, continuing=True, branch_from=path)
    return Plan(settings, out, timeout, branch_from=path)


def _check_same_run(path: Path, changed: list[str]) -> None:
    if changed:
        shown = ", ".join(changed[:4]) + (" and more" if len(changed) > 4 else "")
        raise UsageError(
            f"the run in {path} cannot change {shown}. It may change {', '.join(CHANGEABLE)}.\n"
            f"For other settings, start a new run from its experience with load_buffer={path}"
        )


def _check_same_arguments(path: Path, saved: Settings, request: Request) -> None:
    old, new = saved.env_arguments, request.env_arguments
    if old is not None and new is not None and old != new:
        then, now = (", ".join(sorted({*a} - {*b})) for a, b in ((old, new), (new, old)))
        raise UsageError(
            f"the run in {path} has another environment, made with ({then}) and not ({now}). "
            "Choose a new out=, or if that makes no difference, write env_arguments: null in the "
            f"run's {run_folder.CONFIG}"
        )


def _claim_if_run(folder: Path, stack: contextlib.ExitStack | None) -> bool:
    """Whether `folder` holds a run. Any other contents are refused."""
    if not run_folder.is_run(folder):
        run_folder.check_unused(folder)
        return False
    if stack is not None:
        stack.enter_context(run_folder.claim(folder))
    return True


def _covers(keys: Collection[str], key: str) -> bool:
    return EVERYTHING in keys or overlaps(key, keys)
