"""A user's request in one form, whether it came as words, as a file or from Python."""

import inspect
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...agents.options import Amount, Checked
from ...common.errors import UsageError
from . import catalog
from .files import UNEDITED, actual_choices, read_yaml, take_checksum, take_edits
from .overrides import (
    GROUP_OF,
    LITERAL,
    OUT_KEYS,
    SOURCES,
    Change,
    apply,
    as_path,
    is_hydras,
    key_of,
    read_change,
    resolve,
    split,
)
from .schema import Settings, check, flatten
from .trust import HOOK, admit

EVERYTHING = "*"
"""Among a request's keys: it left nothing to the defaults."""
AS_TYPED = (*SOURCES, "launch_folder", "env_arguments", "label")
"""The settings in which ${...} is no reference."""
_TRUE_ANYWAY = ("hydra.job.chdir=false", "hydra.output_subdir=null")


class Options(Checked):
    """The keys of the train command that are no part of a run."""

    load_buffer_timeout: Amount = 0
    trust: bool = False


class Kept(NamedTuple):
    """What a run was given by default when it began, and keeps when its command is repeated."""

    groups: tuple[tuple[str, str], ...] = ()
    schedule_steps: int | None = None
    capacity: int | None = None


@dataclass
class Request:
    groups: dict[str, str] = field(default_factory=dict)
    """The choice in some of `catalog.GROUPS`."""
    changes: list[Change] = field(default_factory=list)
    """The changes in the user's file, and then those on the command line."""
    places: dict[str, str | None] = field(default_factory=dict)
    hydra: list[str] = field(default_factory=list)
    """Words for a sweep's launcher."""
    search: list[Change] = field(default_factory=list)
    """The changes of `search.*`, which are no run's settings."""
    saved: Settings | None = None
    """The settings in `config=`, where that is a run's own file."""
    env_arguments: list[str] | None = None

    @property
    def options(self) -> Options:
        given = {key: self.places.get(key) for key in Options.model_fields}
        return check(Options, {key: x for key, x in given.items() if x is not None})

    def named(self) -> set[str]:
        """The dotted keys of the settings that it names."""
        return {
            *(f"choices.{group}" for group in self.groups),
            *(key for change in self.changes for key, _ in flatten({change.key: change.value})),
            *(key for key in (*SOURCES, "label") if key in self.places),
            *([] if self.saved is None else [EVERYTHING]),
        }

    def override(self, other: "Request") -> None:
        self.groups |= other.groups
        self.changes += other.changes
        self.places |= other.places
        self.hydra += other.hydra


def read_request(arguments: Sequence[str], sweeping: bool = False) -> Request:
    """Read a command line's `key=value` words."""
    literal, words = split(arguments, LITERAL)
    changes = [read_change(word) for word in words if not is_hydras(word)]
    return _with_file(_request(literal, changes, [*filter(is_hydras, words)]), sweeping)


def python_request(settings: Mapping[str, Any]) -> Request:
    """Read a dict whose keys are dotted, nested, or both."""
    return _with_file(_from_mapping(_as_plain(settings)), sweeping=False)


def _with_file(typed: Request, sweeping: bool) -> Request:
    """`typed` on top of the file that it names."""
    name = typed.places.pop("config", None)
    request = Request() if name is None else _read_file(as_path(name), typed, sweeping)
    request.override(typed)
    request.search = [change for change in request.changes if change.path[0] == "search"]
    request.changes = [change for change in request.changes if change.path[0] != "search"]
    if request.search and not sweeping:
        raise UsageError("a search is a kind of sweep, which the train command runs with -m")
    request.hydra = [word for word in request.hydra if word.lstrip("+").lower() not in _TRUE_ANYWAY]
    for key in map(key_of, request.hydra):
        if key.startswith(("hydra/sweeper", "hydra.sweeper")):
            raise UsageError(
                f"{key} would have no effect. Relive searches with Optuna itself: give -m, "
                "search.trials=40 and ranges such as 'agent.lr=tag(log,interval(1e-4,1e-2))'. "
                "See docs/search.md"
            )
        if not key.startswith(("hydra/launcher", "hydra.launcher.", "hydra.job.env_set")):
            raise UsageError(
                f"{key} would have no effect. Of Hydra's keys, Relive takes hydra.run.dir and "
                "hydra.sweep.dir as out=, and with -m, hydra/launcher and hydra.launcher.*"
            )
        if not sweeping:
            raise UsageError(f"{key} is for sweeps: add -m")
    return request


def _read_file(path: Path, typed: Request, sweeping: bool) -> Request:
    found = read_yaml(path)
    is_in_run = path.name == "config.yaml" and path.with_name("checkpoints").exists()
    try:
        if "choices" in found or is_in_run:
            request = _from_saved_run(found)
        else:
            request = _from_file(found, sweeping)
    except UsageError as error:
        raise UsageError(f"config={path}: {error}") from error
    if request.saved is not None:
        run = path.parent if is_in_run else path
        request.saved = admit(request.saved, run, typed.options.trust)
    return request


def _from_file(found: dict[str, Any], sweeping: bool) -> Request:
    defaults, chosen = found.pop("defaults", None) or [], {}
    for entry in defaults if isinstance(defaults, list) else [defaults]:
        if entry in ("_self_", "train"):  # The file always lies on top of configs/train.yaml.
            continue
        for key, name in entry.items() if isinstance(entry, dict) else [("", entry)]:
            group = str(key).removeprefix("override ").lstrip("/")
            if group not in (*catalog.GROUPS, "hydra/launcher", "hydra/sweeper"):
                raise UsageError(f"defaults can only make choices, such as agent: td3, not {entry}")
            chosen[group if "/" in group else f"{group}.name"] = name
    keys: set[str] = set()
    for path, value in _leaves(found, ()):
        key = ".".join(map(str, path)).lstrip("+")
        key = GROUP_OF.get(key.removesuffix(".name"), key)
        if value != {} and key in keys:
            raise UsageError(f"duplicate key {key}, in two spellings")
        keys |= {key} if value != {} else set()
    if unfit := keys & {"config", "trust"}:
        raise UsageError(f"{min(unfit)} can only be given on the command line")
    return _from_mapping(chosen | found, "hydra.run.dir" if sweeping else "hydra.sweep.dir")


def _from_saved_run(found: dict[str, Any]) -> Request:
    """A run's `config.yaml`, or an edited copy, to which dotted keys and `out` may be added."""
    unedited, has_checksum = found.get(UNEDITED), take_checksum(found)
    added = {key: found.pop(key) for key in [*found] if key not in Settings.model_fields}
    request = _from_file(added, sweeping=False)
    if unfit := [*request.groups, *request.hydra, *(request.places.keys() - {"out"})]:
        raise UsageError(f"beside a run's choices:, give {unfit[0]} on the command line")
    apply(found, request.changes)
    edits = take_edits(found, unedited)
    paths = {key: found.pop(key, None) for key in AS_TYPED}
    saved = check(Settings, resolve(found) | paths)
    choices = actual_choices(saved)
    if not has_checksum and (odd := [g for g in choices if choices[g] != saved.choices[g]]):
        raise UsageError(
            f"choices.{odd[0]} is {saved.choices[odd[0]]}, but the sections below it describe "
            f"{choices[odd[0]]}. Write that, and give any other choice on the command line"
        )
    label = {"label": saved.label} if edits and saved.label else {}
    return Request(changes=edits, places=request.places | label, saved=saved)


def _request(literal: dict[str, str | None], changes: list[Change], hydra: list[str]) -> Request:
    outs = {key: literal[key] for key in OUT_KEYS if key in literal}
    if len(set(outs.values())) > 1:
        raise UsageError(f"{' and '.join(outs)} mean the same: give just one")
    groups = {GROUP_OF[key]: x for key, x in literal.items() if key in GROUP_OF and x is not None}
    places = {"out" if k in outs else k: x for k, x in literal.items() if k not in GROUP_OF}
    return Request(groups, changes, places, hydra)


def _from_mapping(settings: Mapping[Any, Any], other_folder: str = "") -> Request:
    """`other_folder` is left out where a file has both of Hydra's, for a run and for a sweep."""
    literal, changes, hydra = dict[str, str | None](), [], []
    for path, value in _leaves(settings, ()):
        adding, path = path[0].startswith("+"), (path[0].lstrip("+"), *path[1:])
        key = ".".join(map(str, path))
        if key.removesuffix(".name") in GROUP_OF:
            key = key.removesuffix(".name")
        if key in LITERAL:
            if isinstance(value, list) or value == "":
                raise UsageError(f"{key} needs one value, not {value!r}")
            if value != {}:
                literal[key] = None if value is None else str(value)
        elif is_hydras(key):
            hydra.append(f"{'+' * adding}{key}={'null' if value is None else value}")
        else:
            value = _import_path(value) if key == HOOK and inspect.isfunction(value) else value
            changes.append(Change(path, value, "add" if adding else "offer"))
    if (ids := [change for change in changes if change.key == "env.id"]) and "env" not in literal:
        literal["env"] = str(ids[-1].value)
        changes = [change for change in changes if change not in ids]
    if literal.keys() >= {"hydra.run.dir", "hydra.sweep.dir"}:
        literal.pop(other_folder, None)
    return _request(literal, changes, hydra)


def _leaves(node: Mapping[Any, Any], above: tuple[Any, ...]) -> Iterator[tuple[Any, Any]]:
    for key, value in node.items():
        if above[-1:] == ("kwargs",):  # A constructor's argument is passed on whole.
            yield (*above, key), value
            continue
        path = (*above, *str(key).split("."))
        if path[0].startswith("memory/") and (len(path) > 1 or isinstance(value, dict)):
            path = (*path[0].split("/"), *path[1:])
        if isinstance(value, dict) and value and path[-2:-1] != ("kwargs",):
            yield from _leaves(value, path)
        else:
            yield path, value


def _as_plain(value: Any) -> Any:
    """Python's values as a YAML file would have them."""
    if isinstance(value, Mapping):
        return {key: _as_plain(item) for key, item in value.items()}
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [_as_plain(item) for item in value]
    if inspect.isclass(value):
        return _import_path(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _import_path(code: Any) -> str:
    if not code.__qualname__.isidentifier():
        raise UsageError(f"{code.__qualname__} must be defined at the top level of a module")
    return f"{code.__module__}:{code.__qualname__}"
