"""What a user asked for, in one form, whether it came as words, as a file or from Python."""

import inspect
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...agents.options import Amount, Checked
from ...common.errors import UsageError
from . import catalog
from .files import read_config
from .overrides import Change, as_path, is_hydras, read_change, split
from .schema import check

SOURCES = ("load_buffer", "load_agent")
PLACES = ("out", "resume", *SOURCES, "load_buffer_timeout")
"""These say where a command works. They are taken as typed, and are not composed."""
OUT_KEYS = ("out", "hydra.run.dir", "hydra.sweep.dir")
EVERYTHING = "*"
"""Among a request's keys: it left nothing to the defaults."""

# Other spellings of memory/sampler= and so on, so that the old part's options go with it.
_GROUP_OF = {group: group for group in catalog.GROUPS} | {
    part.replace("/", ".") + ending: part for part in catalog.PARTS for ending in ("", "._target_")
}
LITERAL = (*_GROUP_OF, *PLACES, *OUT_KEYS, "config")
_TRUE_ANYWAY = ("hydra.job.chdir=false", "hydra.output_subdir=null")


class _Timeout(Checked):
    load_buffer_timeout: Amount


@dataclass
class Request:
    groups: dict[str, str] = field(default_factory=dict)
    """The choice in some of `catalog.GROUPS`."""
    changes: list[Change] = field(default_factory=list)
    places: dict[str, str | None] = field(default_factory=dict)
    hydra: list[str] = field(default_factory=list)
    """Words for a sweep's launcher."""
    search: list[Change] = field(default_factory=list)
    """Those of `search.*`, which are no run's settings."""
    whole: dict[str, Any] | None = None
    """A run's own settings, which stand in for the files in `configs/`."""
    launch_folder: str | None = None

    @property
    def buffer_timeout(self) -> float:
        given = {"load_buffer_timeout": self.places.get("load_buffer_timeout") or 0}
        return check(_Timeout, given).load_buffer_timeout

    def keys(self) -> set[str]:
        """The dotted keys of the settings that it names."""
        return {
            *(f"choices.{group}" for group in self.groups),
            *(key for change in self.changes for key in change.keys()),  # noqa: SIM118
            *(key for key in SOURCES if key in self.places),
            *([] if self.whole is None else [EVERYTHING]),
        }


def key_of(word: str) -> str:
    """The dotted key of the setting that a `key=value` word names."""
    key = word.partition("=")[0].lstrip("+~")
    return f"choices.{_GROUP_OF[key.lower()]}" if key.lower() in _GROUP_OF else key


def read_request(arguments: Sequence[str], sweeping: bool = False) -> Request:
    """From a command line's `key=value` words."""
    literal, words = split(arguments, LITERAL)
    changes = [read_change(word) for word in words if not is_hydras(word)]
    request = Request(changes=changes, hydra=[word for word in words if is_hydras(word)])
    return _merge_with_file(request, literal, sweeping)


def python_request(settings: Mapping[str, Any]) -> Request:
    """From a dict whose keys are dotted, nested, or both."""
    return _merge_with_file(*_from_mapping(_as_plain(settings)), sweeping=False)


def _merge_with_file(top: Request, literal: dict[str, str | None], sweeping: bool) -> Request:
    name, request = literal.pop("config", None), Request()
    if name is not None:
        found = read_config(as_path(name))
        if "choices" in found:
            request.whole = found
        else:
            request, own = _from_mapping(found)
            if "config" in own:
                raise UsageError(f"config={name} names another file. Put the settings in one")
            if own.keys() >= {"hydra.run.dir", "hydra.sweep.dir"}:  # One file for both uses.
                del own["hydra.run.dir" if sweeping else "hydra.sweep.dir"]
            _add_literals(request, own)
    _add_literals(request, literal)
    changes = request.changes + top.changes
    request.search = [change for change in changes if change.path[0] == "search"]
    request.changes = [change for change in changes if change.path[0] != "search"]
    if request.search and not sweeping:
        raise UsageError("a search is a kind of sweep, which the train command runs with -m")
    request.hydra = [
        word for word in request.hydra + top.hydra if word.lstrip("+").lower() not in _TRUE_ANYWAY
    ]
    for word in request.hydra:
        key = key_of(word)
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
            raise UsageError(f"{word} is for sweeps: add -m")
    return request


def _add_literals(request: Request, literal: dict[str, str | None]) -> None:
    outs = {key: literal[key] for key in OUT_KEYS if key in literal}
    if len(set(outs.values())) > 1:
        raise UsageError(f"{' and '.join(outs)} mean the same: give just one")
    for key, value in literal.items():
        if key not in _GROUP_OF:
            request.places["out" if key in outs else key] = value
        elif value is not None:
            request.groups[_GROUP_OF[key]] = value


def _from_mapping(settings: Mapping[Any, Any]) -> tuple[Request, dict[str, str | None]]:
    """Its changes and Hydra's words, and apart from them the values of its `LITERAL` keys."""
    request, literal = Request(), dict[str, str | None]()
    for path, value in _leaves(settings, ()):
        adding, path = path[0].startswith("+"), (path[0].lstrip("+"), *path[1:])
        key = ".".join(map(str, path))
        if key.removesuffix(".name") in _GROUP_OF:
            key = key.removesuffix(".name")
        if key in LITERAL:
            if isinstance(value, list) or value == "":
                raise UsageError(f"{key} needs one value, not {value!r}")
            if value != {}:
                literal[key] = None if value is None else str(value)
        elif is_hydras(key):
            request.hydra.append(f"{'+' * adding}{key}={'null' if value is None else value}")
        else:
            request.changes.append(Change(path, value, "add" if adding else "offer"))
    ids = [change for change in request.changes if change.path == ("env", "id")]
    if ids and "env" not in literal:
        literal["env"] = str(ids[-1].value)
        request.changes = [change for change in request.changes if change not in ids]
    return request, literal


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
        if "." in value.__qualname__:
            raise UsageError(f"{value.__qualname__} must be defined at the top level of a module")
        return f"{value.__module__}:{value.__qualname__}"
    return os.fspath(value) if isinstance(value, os.PathLike) else value
