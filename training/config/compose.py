"""From a command line to a run's settings, through Hydra and `configs/`."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hydra
from gymnasium.spaces import Discrete
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from ...common.errors import UsageError, blaming
from ..envs.making import canonical_id, make_env
from . import catalog
from .imports import find_class, search_in
from .overrides import apply, as_path, plain, resolve
from .settings import PART_BASES, EnvSettings, Settings, check, check_settings

FOLDER_KEYS = ("out", "resume", "load_buffer")
"""With `load_buffer_timeout`, these say where a command works, and are not composed."""
_GLOBAL = {group: f"{group}@_global_" for group in ("tuned", "domains", "model")}


def compose(groups: dict[str, str], overrides: Sequence[str], load_buffer: str | None) -> Settings:
    """The settings of a new run, given a choice in some `catalog.GROUPS` and other overrides."""
    if "env" not in groups:
        presets = ", ".join(catalog.names("env"))
        raise UsageError(f"name an environment, such as env=Pendulum. The presets are {presets}")
    search_in(str(Path.cwd()))
    preset, env_id = _choose_env(groups["env"])
    chosen = {"env": preset}
    for group in catalog.GROUPS[1:]:
        if group in groups and not _is_class(groups[group]):
            chosen[group] = catalog.choose(group, groups[group])
    if "agent" not in chosen:
        chosen["agent"] = _default_agent(preset, env_id, overrides)

    config = load_choices({**chosen, "tuned": _tuned(preset, env_id, chosen["agent"])})
    config["env"]["id"] = env_id
    config["choices"]["env"] = preset if preset in catalog.names("env") else env_id
    for group, name in groups.items():
        if group == "domains" and _is_class(name):
            config["choices"][group] = name
            with blaming(f"domains={name}"):
                config = plain(OmegaConf.merge(config, _read_domains(as_path(name))))
        elif group != "env" and _is_class(name):
            _use_class(config, group, name)
    apply(config, overrides)
    for key in (*FOLDER_KEYS, "load_buffer_timeout"):
        config.pop(key, None)
    given = {"load_buffer": load_buffer, "launch_folder": str(Path.cwd())}
    return check_settings(resolve(config) | given)


def amend(saved: Settings, groups: dict[str, str], overrides: Sequence[str]) -> Settings:
    """The settings that a command asks of a saved run. The caller decides what may change."""
    config = saved.model_dump()
    for group, name in groups.items():
        if group == "env":
            config["env"]["id"] = _choose_env(name)[1]
        else:
            config["choices"][group] = name if _is_class(name) else catalog.choose(group, name)
    apply(config, overrides)
    return check_settings(config)


def implied_by(choices: dict[str, str], env_id: str) -> dict[str, Any]:
    """What a saved run's choices set by themselves, unresolved. Nothing of a user's is loaded."""
    known = {g: choices[g] for g in catalog.GROUPS if choices.get(g) in catalog.names(g)}
    tuned = _tuned(known.get("env", "any"), env_id, known.get("agent", "dqn"))
    return load_choices({**known, "tuned": tuned})


def load_config(name: str) -> dict[str, Any]:
    with (catalog.CONFIGS / f"{name}.yaml").open("rb") as file:
        return plain(OmegaConf.load(file))


def load_choices(chosen: dict[str, str]) -> dict[str, Any]:
    """The files in `configs/` put together, given a choice in some groups."""
    overrides = (f"{_GLOBAL.get(group, group)}={name}" for group, name in chosen.items())
    return copy.deepcopy(_compose_files(*overrides))


@functools.cache  # Most runs of a sweep differ only in what is applied afterwards.
def _compose_files(*overrides: str) -> dict[str, Any]:
    try:
        with hydra.initialize_config_dir(str(catalog.CONFIGS), version_base="1.3"):
            config = plain(hydra.compose("train", list(overrides), return_hydra_config=True))
    except (HydraException, YAMLError, UnicodeError) as error:
        raise UsageError(f"cannot read the files in {catalog.CONFIGS}: {error}") from error
    choices = config.pop("hydra")["runtime"]["choices"]
    return {"choices": {g: choices[_GLOBAL.get(g, g)] for g in catalog.GROUPS}, **config}


@functools.cache
def _choose_env(name: str) -> tuple[str, str]:
    """The file in `configs/env` that serves `name`, and the environment's id."""
    ids = {preset: load_config(f"env/{preset}")["id"] for preset in catalog.names("env")}
    if preset := catalog.find("env", name):
        return preset, ids[preset]
    if "," in name:
        catalog.choose("env", name)
    env_id = canonical_id(name)
    presets = [preset for preset in ids if ids[preset] == env_id]
    return (presets or ["Atari" if env_id.startswith("ALE/") else "any"])[0], env_id


def _tuned(preset: str, env_id: str, agent: str) -> str:
    return f"{'Atari' if env_id.startswith('ALE/') else preset}_{agent}"


def _default_agent(preset: str, env_id: str, overrides: Sequence[str]) -> str:
    config = load_choices({"env": preset})
    config["env"]["id"] = env_id
    apply(config, [text for text in overrides if text.lstrip("+~").startswith("env.")])
    with contextlib.closing(make_env(check(EnvSettings, resolve(config)["env"], "env."))) as env:
        return "dqn" if isinstance(getattr(env, "action_space", None), Discrete) else "ddpg"


def _read_domains(path: Path) -> dict[str, Any]:
    """A user's file like those in `configs/domains`."""
    try:
        with path.open("rb") as file:  # YAML's reader tells UTF-8 from UTF-16.
            found = OmegaConf.load(file)
    except (OSError, YAMLError, OmegaConfBaseException) as error:
        raise UsageError(f"domains={path}: {' '.join(str(error).split())}") from error
    if not isinstance(found, DictConfig) or not isinstance(found.get("domains"), DictConfig):
        raise UsageError(
            f"domains={path} has no domains: section. See configs/domains/gravities.yaml"
        )
    return {key: value for key, value in plain(found).items() if key != "defaults"}


def _is_class(name: str) -> bool:
    """Or the user's own file: anything that is not in the catalog."""
    return ":" in name or "." in name


def _use_class(config: dict[str, Any], group: str, path: str) -> None:
    """Put a user's class in a group's place. A part's options are its constructor's."""
    config["choices"][group] = path
    if group == "agent":
        config["agent"]["_target_"] = path
    elif group in catalog.PARTS:
        section: dict[str, Any] = {"_target_": path}
        part = group.removeprefix("memory/")
        cls = find_class(group, path, PART_BASES[part])
        for name, option in inspect.signature(cls).parameters.items():
            if isinstance(option.default, bool | int | float | str | None):
                section[name] = option.default
        config["memory"][part] = section
    else:
        catalog.choose(group, path)
