"""A user's agent, sampler, storage or retention rule takes the file of the class it extends."""

import inspect
from collections.abc import Sequence
from typing import Any

from ...agents import Agent, AgentOptions
from . import catalog
from .files import load_config, target_of
from .imports import find_class
from .overrides import Change, last_value
from .schema import PART_BASES

Config = dict[str, Any]
_BASES: dict[str, type] = {"agent": Agent} | {f"memory/{k}": x for k, x in PART_BASES.items()}
_ABSENT: Any = object()


def choose_files(
    groups: dict[str, str], changes: Sequence[Change]
) -> tuple[dict[str, str], dict[str, tuple[str, type]]]:
    """Each group's file, and the classes that are named, which get their parents' files."""
    files, classes = {}, {}
    for group in catalog.GROUPS[1:]:
        name, path = groups.get(group), None
        if name and group in (*_BASES, "domains") and catalog.is_users(name):
            path = name
        elif name:
            files[group] = catalog.choose(group, name)
            path = target_of(group, files[group]) if group == "agent" else None
        if group in _BASES and (path := last_value(changes, f"{group}._target_") or path):
            classes[group] = path, (cls := find_class(group, path, _BASES[group]))
            if parent := _parents_file(group, cls, files.get(group)):
                files[group] = parent
    return files, classes


def _parents_file(group: str, cls: type, chosen: str | None) -> str | None:
    """The file of the nearest class that `cls` is or extends. Of several, the `chosen` one."""
    originals = [x for x in catalog.names(group) if "_target_" in load_config(f"{group}/{x}")]
    for base in cls.__mro__:
        plainest = sorted(originals, key=lambda name: name != base.__name__.lower())
        for name in filter(None, (chosen, *plainest)):
            if _is_class(target_of(group, name), base):
                return name
    return None


def _is_class(path: str, cls: type) -> bool:
    module, _, name = path.replace(":", ".").rpartition(".")
    return name == cls.__name__ and f"{cls.__module__}.".startswith(f"{module}.")


def use_class(config: Config, group: str, path: str, cls: Any) -> None:
    """Put a class in its parent's place, with the parent's values where it declares no others."""
    holder, key = (config, group) if group == "agent" else (config["memory"], group.split("/")[1])
    inherited = holder[key]
    parent = next((x for x in cls.__mro__ if _is_class(inherited["_target_"], x)), None)
    if parent is cls:
        path = inherited["_target_"]
    else:
        config["choices"][group] = path
    options = (_agent_options if group == "agent" else _part_options)(cls, parent, inherited)
    holder[key] = {"_target_": path, **options}


def _agent_options(cls: Any, parent: Any, inherited: Config) -> Config:
    fields = cls.Options.model_fields
    options = {key: x for key, x in inherited.items() if key in fields or key == "engine"}
    for own in set(cls.Options.__mro__) - set((parent.Options if parent else AgentOptions).__mro__):
        for key in options.keys() & inspect.get_annotations(own).keys():
            if not (fields[key].is_required() or own.__module__.startswith("relive.")):
                options[key] = fields[key].get_default(call_default_factory=True)
    return options


def _part_options(cls: Any, parent: Any, inherited: Config) -> Config:
    """A memory part's options are its constructor's parameters."""
    own, usual = _defaults_of(cls), _defaults_of(parent) if parent else {}
    passes_on = inspect.getfullargspec(cls).varkw is not None
    options = {key: x for key, x in own.items() if isinstance(x, bool | int | float | str | None)}
    for key, value in inherited.items() if parent else ():
        is_passed_on = key not in own and passes_on and value != usual.get(key)
        if is_passed_on or own.get(key, _ABSENT) in (usual.get(key), inspect.Parameter.empty):
            options[key] = value
    return {key: x for key, x in options.items() if key != "_target_"}


def _defaults_of(cls: type) -> Config:
    return {name: option.default for name, option in inspect.signature(cls).parameters.items()}
