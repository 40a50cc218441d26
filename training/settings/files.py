"""YAML files of settings: those in `configs/`, a user's own, and a run's `config.yaml`."""

import contextlib
import copy
import functools
import operator
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException

from ...common.errors import UsageError
from . import catalog
from .overrides import Change, apply, plain
from .schema import Settings, flatten
from .upgrade import ADDED, SCHEMA, upgrade

CHECKSUM = "checksum"
"""A key among a run's `choices`, by which an edit of the others is noticed."""
UNEDITED = "unedited"
"""The key under which a run's file repeats the settings that others follow, to notice an edit."""
_FOLLOWED = ("steps", "schedule_steps", "env.stack", "env.frames")
_GLOBAL = {group: f"{group}@_global_" for group in ("tuned", "domains", "model")}


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which PyYAML would take the last."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise ValueError(f"duplicate key {name} in line {key.start_mark.line + 1}")
            seen.add(name)
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """Quotes text that `_Loader` would read as a number."""


for _class in (_Loader, _Dumper):  # As in Hydra, 1e-3 is a number and a date is text.
    _class.yaml_implicit_resolvers = copy.deepcopy(_class.yaml_implicit_resolvers)
    _class.add_implicit_resolver(
        "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), None
    )
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_yaml(path: Path) -> dict[str, Any]:
    """A file's keys. Those that a run saved, which include `choices`, are upgraded."""
    try:
        data = path.read_bytes()  # YAML's reader tells UTF-8 from UTF-16.
        found = yaml.load(data, _Loader)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise UsageError(f"{path}: {' '.join(str(error).split())}") from error
    if not isinstance(found, dict):
        raise UsageError(f"{path} holds no settings. Write a line of key: value for each")
    return dict(upgrade(found)) if "choices" in found else found


def read_domains(path: Path) -> dict[str, Any]:
    """A file like those in `configs/domains`."""
    found = read_yaml(path)
    if not isinstance(found.get("domains"), dict):
        raise UsageError(
            f"domains={path} has no domains: section. See configs/domains/gravities.yaml"
        )
    return {key: value for key, value in found.items() if key != "defaults"}


def settings_text(settings: Settings) -> str:
    """The contents of a run's `config.yaml`."""
    data = settings.model_dump()
    data[SCHEMA] = len(ADDED)
    data[UNEDITED] = [operator.attrgetter(key)(settings) for key in _FOLLOWED]
    data["choices"][CHECKSUM] = _checksum(settings.choices)
    text = yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
    text = text.replace(f"\n{UNEDITED}:", f"\n{UNEDITED}: # Leave these. They show what you edit.")
    return text.replace("choices:", "choices: # To change one, give it on the command line.", 1)


def take_edits(saved: dict[str, Any], unedited: Any) -> list[Change]:
    """Undo the edits of the settings that others follow, and return them as changes."""
    if not (isinstance(unedited, list) and len(unedited) == len(_FOLLOWED)):
        return []
    now = dict(flatten(saved))
    edited = {k: x for k, x in zip(_FOLLOWED, unedited, strict=True) if now.get(k, x) != x}
    apply(saved, [Change((*key.split("."),), x) for key, x in edited.items()])
    return [Change((*key.split("."),), now[key]) for key in edited]


def take_checksum(saved: dict[str, Any]) -> bool:
    """Remove the checksum of a run's choices, and refuse an edit of them. Old runs have none.

    A changed name could not be obeyed, since the file also has all that the old name stood for.
    """
    saved.pop(UNEDITED, None)
    choices = saved.get("choices")
    if not (isinstance(choices, dict) and CHECKSUM in choices):
        return False
    if str(choices.pop(CHECKSUM)) != str(_checksum(choices)):
        raise UsageError(
            "choices: has been edited, but the sections below it still describe the old choices. "
            "Undo that, and choose on the command line, as in config=FILE memory=per"
        )
    return True


def actual_choices(saved: Settings) -> dict[str, str]:
    """A saved run's choices, renamed where its sections have been edited to name something else."""
    choices, memory = dict(saved.choices), saved.memory
    if missing := [group for group in catalog.GROUPS if group not in choices]:
        raise UsageError(f"choices.{missing[0]} is missing")
    env = choices["env"]
    if preset_ids().get(env) != saved.env.id and not saved.env.id.startswith(env):
        choices["env"] = saved.env.id
    sections = (saved.agent, memory.storage, memory.sampler, memory.retention)
    for group, section in zip(("agent", *catalog.PARTS), sections, strict=True):
        if (target := str(section.get("_target_"))) != target_of(group, choices[group]):
            named = (name for name in catalog.names(group) if target_of(group, name) == target)
            choices[group] = next(named, target)
    if (saved.model is None) != (choices["model"] == "none"):
        choices["model"] = "dyna" if saved.model else "none"

    def fits(name: str) -> bool:
        file = load_config(f"memory/{name}")
        parts = ({part.removeprefix("memory/"): choices[part]} for part in catalog.PARTS)
        same_parts = all(part in file.get("defaults", ()) for part in parts)
        return same_parts and ("hindsight" in file) == (memory.hindsight is not None)

    if (fitting := [*filter(fits, catalog.names("memory"))]) and choices["memory"] not in fitting:
        choices["memory"] = fitting[0]
    return choices


def preset_ids() -> dict[str, str]:
    """The id of each environment that has a short name."""
    return {preset: load_config(f"env/{preset}")["id"] for preset in catalog.names("env")}


def target_of(group: str, name: str) -> str:
    """The path of the class that a choice of agent or memory part stands for."""
    if name not in catalog.names(group):
        return name
    file = load_config(f"{group}/{name}")
    return str(file.get("_target_") or target_of(group, file["defaults"][0]))


def load_config(name: str) -> dict[str, Any]:
    """One file in `configs/`, without those that it builds on."""
    return copy.deepcopy(_read_once(catalog.CONFIGS / f"{name}.yaml"))


def load_choices(chosen: dict[str, str]) -> dict[str, Any]:
    """The chosen files in `configs/`, merged by Hydra in the order that `train.yaml` lists.

    An agent's file may have `suggests`: a memory, and keys of the run such as `n_step`.
    """
    overrides = (f"{_GLOBAL.get(group, group)}={name}" for group, name in sorted(chosen.items()))
    config = copy.deepcopy(_compose(catalog.CONFIGS, *overrides))
    suggested = config["agent"].pop("suggests", None) or {}
    if (memory := suggested.pop("memory", None)) and "memory" not in chosen:
        return load_choices({**chosen, "memory": memory})
    stated = {key for group in ("tuned", "model") for key in _keys_of(group, chosen.get(group))}
    return config | {key: x for key, x in suggested.items() if key not in stated}


def _keys_of(group: str, name: object) -> set[str]:
    """The top-level keys that a file sets, itself or through those that it builds on."""
    file = load_config(f"{group}/{name}") if name in catalog.names(group) else {}
    return {*file}.union(*(_keys_of(group, parent) for parent in file.get("defaults", ())))


@contextlib.contextmanager
def own_hydra() -> Iterator[None]:
    """Set Hydra up for `configs/`. A caller that uses Hydra itself gets its own back."""
    callers = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_dir(str(catalog.CONFIGS), "relive", version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = callers


_read_once = functools.cache(read_yaml)


@functools.cache  # Most runs of a sweep differ only in what is applied afterwards.
def _compose(folder: Path, *overrides: str) -> dict[str, Any]:
    try:
        with own_hydra():
            config = plain(hydra.compose("train", list(overrides), return_hydra_config=True))
    except (HydraException, yaml.YAMLError, UnicodeError) as error:
        raise UsageError(f"cannot read the files in {folder}: {error}") from error
    choices = config.pop("hydra")["runtime"]["choices"]
    return {"choices": {g: choices[_GLOBAL.get(g, g)] for g in catalog.GROUPS}, **config}


def _checksum(choices: dict[str, Any]) -> int:
    return zlib.crc32(ascii(sorted(map(str, choices.items()))).encode())
