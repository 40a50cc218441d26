"""From a user's choices and changes to a run's settings, through Hydra and `configs/`."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import OmegaConf
from yaml import YAMLError

from ...agents import Agent
from ...agents.networks.choices import COUNTABLE
from ...common.errors import UsageError, blaming
from ..envs.factory import canonical_id, peek_at_actions
from . import catalog
from .files import read_domains
from .frames import atari_or, follow_stack
from .imports import find_class, search_in
from .overrides import Change, apply, as_path, names_key, plain, read_change, resolve
from .request import PLACES, SOURCES
from .schema import PART_BASES, EnvSettings, Settings, check, check_settings, flatten
from .users_agents import nearest_agent, release_defaults

_GLOBAL = {group: f"{group}@_global_" for group in ("tuned", "domains", "model")}


def compose(
    groups: dict[str, str],
    overrides: Sequence[str | Change],
    paths: Mapping[str, str | None] | None = None,
    whole: dict[str, Any] | None = None,
) -> Settings:
    """The settings of a new run, given a choice in some `catalog.GROUPS` and other overrides.

    They change the files in `configs/`, or else `whole`, which is an earlier run's settings.
    `paths` holds `SOURCES` and `launch_folder`, in which ${...} is no reference.
    """
    search_in(str(Path.cwd()))
    changes = [read_change(x) if isinstance(x, str) else x for x in overrides]
    given: dict[str, str | None] = {**dict.fromkeys(SOURCES), "launch_folder": str(Path.cwd())}
    if whole is None:
        config = _assemble(groups, changes)
    else:
        earlier = check_settings(whole)
        given |= {key: getattr(earlier, key) for key in SOURCES}
        if earlier.launch_folder and Path(earlier.launch_folder).is_dir():
            given["launch_folder"] = earlier.launch_folder
        config = _reassemble(earlier, groups)
    apply(config, changes)
    follow_stack(config, groups, changes)
    for key in (*PLACES, "config", "launch_folder"):
        config.pop(key, None)
    return check_settings(resolve(config) | given | dict(paths or {}))


def amend(saved: Settings, groups: dict[str, str], changes: Sequence[Change]) -> Settings:
    """The settings that `resume=` asks of a saved run. The caller decides what may change."""
    config = saved.model_dump()
    for group, name in groups.items():
        if group == "env":
            config["env"]["id"] = choose_env(name)[1]
        else:
            config["choices"][group] = name if is_users(name) else catalog.choose(group, name)
    apply(config, changes)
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
    """The files in `configs/` put together, given a choice in some groups.

    An agent's file may have `suggests`: a memory, and keys of the run such as `n_step`.
    """
    overrides = (f"{_GLOBAL.get(group, group)}={name}" for group, name in chosen.items())
    config = copy.deepcopy(_compose_files(catalog.CONFIGS, *overrides))
    suggested = config["agent"].pop("suggests", None) or {}
    if (memory := suggested.pop("memory", None)) and "memory" not in chosen:
        return load_choices({**chosen, "memory": memory})
    return config | suggested


def choose_env(name: str) -> tuple[str, str]:
    """The file in `configs/env` that serves `name`, and the environment's id."""
    ids = _preset_ids(catalog.CONFIGS)
    if preset := catalog.find("env", name):
        return preset, ids[preset]
    if "," in name:
        catalog.choose("env", name)
    env_id = canonical_id(name)
    presets = [preset for preset in ids if ids[preset] == env_id]
    return (presets or ["any"])[0], env_id


def is_users(name: str) -> bool:
    """Whether a choice is the user's own class or file, rather than a name in the catalog."""
    return ":" in name or "." in name


@contextlib.contextmanager
def own_hydra() -> Iterator[Any]:
    """Hydra, set up for `configs/`. A caller that uses Hydra itself gets its own back."""
    callers = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_dir(str(catalog.CONFIGS), "relive", version_base="1.3"):
            yield GlobalHydra.instance().hydra
    finally:
        GlobalHydra.instance().hydra = callers


def _assemble(groups: dict[str, str], changes: Sequence[Change]) -> dict[str, Any]:
    """What the choices set. `changes` only help to make the environment, to choose an agent."""
    if "env" not in groups:
        presets = ", ".join(catalog.names("env"))
        raise UsageError(f"name an environment, such as env=Pendulum. The presets are {presets}")
    preset, env_id = choose_env(groups["env"])
    preset = atari_or(preset, env_id, changes)
    chosen = {"env": preset}
    for group in catalog.GROUPS[1:]:
        if group in groups and not is_users(groups[group]):
            chosen[group] = catalog.choose(group, groups[group])
    targets = [groups["agent"]] if is_users(groups.get("agent", "")) else []
    targets += [str(x.value) for x in changes if x.path == ("agent", "_target_")]
    cls = find_class("agent", targets[-1], Agent) if targets else None
    if "agent" not in chosen:
        chosen["agent"] = (cls and nearest_agent(cls)) or _default_agent(preset, env_id, changes)

    chosen["tuned"] = _tuned(preset, env_id, chosen["agent"])
    config = load_choices(chosen)
    config["env"]["id"] = env_id
    if names_key(changes, "env", "wrappers"):  # They may change the units that a preset expects.
        config["agent"] |= {"normalize_obs": True, "normalize_reward": True, "scale_obs": False}
    config["choices"]["env"] = preset if preset in catalog.names("env") else env_id
    for group, name in groups.items():
        if group == "domains" and is_users(name):
            config["choices"][group] = name
            with blaming(f"domains={name}"):
                config = plain(OmegaConf.merge(config, read_domains(as_path(name))))
        elif group != "env" and is_users(name):
            _use_class(config, group, name)
    target = str(config["agent"].get("_target_"))
    if cls is not None or not target.startswith("relive."):
        release_defaults(config, cls or find_class("agent", target, Agent))
    return config


def _reassemble(earlier: Settings, groups: dict[str, str]) -> dict[str, Any]:
    """An earlier run's settings, with what other choices would change."""
    config, choices = earlier.model_dump(), earlier.choices
    if missing := [group for group in catalog.GROUPS if group not in choices]:
        raise UsageError(f"choices.{missing[0]} is missing. Only a run's own file has choices:")
    values = dict(flatten(config))
    for key, usual in flatten(implied_by(choices, earlier.env.id)):
        # So that schedule_steps= still moves the schedules that followed it.
        if str(usual).startswith("${") and key in values and values[key] == values.get(usual[2:-1]):
            apply(config, [Change(tuple(key.split(".")), usual)])
    if groups:
        old = {g: name for g, name in choices.items() if g != "domains" or not is_users(name)}
        kept = {g: x for g, x in old.items() if not ("memory" in groups and g in catalog.PARTS)}
        env = [Change(("env", "kwargs"), earlier.env.kwargs)]
        _shift(config, _assemble(old, env), _assemble(kept | groups, env))
    return config


def _shift(config: dict[str, Any], old: dict[str, Any], new: dict[str, Any]) -> None:
    """Change `config` wherever `new` differs from `old`, but keep the values that a user chose."""
    gone = old if old.get("_target_") == new.get("_target_") else config
    for key in gone.keys() - new.keys():
        config.pop(key, None)
    for key, value in new.items():
        if all(isinstance(x.get(key), dict) for x in (config, old, new)):
            _shift(config[key], old[key], value)
        elif key not in old or key not in config:
            config[key] = value
        elif old[key] != value:
            names_a_choice = key in ("_target_", "id", *catalog.GROUPS)
            if names_a_choice or config[key] == old[key]:
                config[key] = value


@functools.cache  # Most runs of a sweep differ only in what is applied afterwards.
def _compose_files(folder: Path, *overrides: str) -> dict[str, Any]:
    try:
        with own_hydra():
            config = plain(hydra.compose("train", list(overrides), return_hydra_config=True))
    except (HydraException, YAMLError, UnicodeError) as error:
        raise UsageError(f"cannot read the files in {folder}: {error}") from error
    choices = config.pop("hydra")["runtime"]["choices"]
    return {"choices": {g: choices[_GLOBAL.get(g, g)] for g in catalog.GROUPS}, **config}


@functools.cache
def _preset_ids(folder: Path) -> dict[str, str]:
    return {preset: load_config(f"env/{preset}")["id"] for preset in catalog.names("env")}


def _tuned(preset: str, env_id: str, agent: str) -> str:
    """The file in `configs/tuned`, which need not exist. A game without its own gets Atari's."""
    own = f"{preset}_{agent}"
    is_game = env_id.startswith("ALE/")
    return f"Atari_{agent}" if is_game and own not in catalog.names("tuned") else own


def _default_agent(preset: str, env_id: str, changes: Sequence[Change]) -> str:
    config = load_choices({"env": preset})
    config["env"]["id"] = env_id
    apply(config, [change for change in changes if change.path[0] in ("env", "seed")])
    follow_stack(config, {}, changes)
    actions = peek_at_actions(check(EnvSettings, resolve(config)["env"], "env."))
    return "dqn" if isinstance(actions, COUNTABLE) else "ddpg"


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
