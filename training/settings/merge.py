"""The one merge that gives a new run its settings. Each layer overrides those before it:

1. `configs/train.yaml`, and the files of the environment, the agent and the memory;
2. the preset in `configs/tuned` or `offline.yaml`, and the files of the domains and the model;
   then the agent of the run in `load_agent=`, and the shapes of its networks;
3. a saved run, or the user's file;
4. the command line.

The first two are the defaults. They depend on the choices and on the values in `env`, never on
how those were typed.
"""

import contextlib
import copy
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from ...agents import Agent, AgentOptions
from ...agents.networks.choices import COUNTABLE
from ...agents.options import Count
from ...common.errors import UsageError
from . import catalog
from .files import actual_choices, load_choices, load_config, preset_ids, read_domains, target_of
from .imports import find_class, search_in
from .offline import (
    Sources,
    default_agent,
    describe_logs,
    has_choices,
    is_offline,
    with_offline_values,
)
from .overrides import PLACES, Change, apply, as_path, merged, resolve
from .request import AS_TYPED, EVERYTHING, Kept, Request
from .schema import (
    LEAST_CAPACITY,
    NO_ENV,
    PART_BASES,
    EnvSettings,
    Settings,
    check,
    check_settings,
    is_changeable,
)

Config = dict[str, Any]
_BASES: dict[str, type] = {"agent": Agent} | {f"memory/{k}": x for k, x in PART_BASES.items()}
_ABSENT: Any = object()
_COUNT = TypeAdapter(Count)
_OF_ALGORITHM = ("dueling", "noisy", "quantiles", "twin")
_OF_SEQUENCES = ("sequence_length", "burn_in")
SHAPING = (
    "hidden", "network", "layer_norm", "actor_layer_norm", "dueling_streams", "scale_obs",
    "normalize_obs", "normalize_reward", "convolutions", "convolve_stacks", "channels",
    "subtract_background", "heavy_tails", "recurrent", "state_size", *_OF_ALGORITHM,
)  # fmt: skip
"""The agent's keys that decide what its weights mean."""


class Environments(NamedTuple):
    """The merge's questions about an environment, which `plan.py` answers by opening it."""

    canonical_id: Callable[[str], str]
    is_atari: Callable[[str], bool]
    action_space: Callable[[EnvSettings], object]
    sources: Sources = Sources()


def merge(request: Request, envs: Environments, kept: Kept | None = None) -> Settings:
    """The settings of the new run that `request` asks for, or of the one that has `kept` some."""
    kept = kept or Kept()
    if request.saved is None:
        search_in(str(Path.cwd()))
        groups = dict(kept.groups) | request.groups
        config = _fitting_defaults(groups, request.changes, envs)
        paths: Config = dict.fromkeys(AS_TYPED) | {"launch_folder": str(Path.cwd())}
    else:
        config = _with_saved_run(request.saved, request, envs)
        paths = request.saved.model_dump(include={*AS_TYPED})
        keys = request.named() - {EVERYTHING, "seed"}
        if not all(map(is_changeable, keys)) or request.groups.keys() - {"env"}:
            paths["label"] = None  # It named another method.
    apply(config, request.changes)
    paths |= {key: x for key, x in request.places.items() if key in paths}
    paths["env_arguments"] = request.env_arguments
    config = {key: x for key, x in config.items() if key not in (*PLACES, *paths)}
    _describe_data(config, envs.sources)
    _follow_steps(config, request.saved, kept)
    return check_settings(resolve(config) | paths)


def _describe_data(config: Config, sources: Sources) -> None:
    """An offline run needs to know its data before it loads it."""
    changes = [Change((key,), config.get(key)) for key in ("offline", "columns")]
    env_id = check(EnvSettings, resolve(config)["env"], "env.").id
    if not is_offline(changes):
        config["logged"] = None
    elif sources.describe or not config.get("logged"):
        config["logged"] = describe_logs(sources, changes, env_id).model_dump()
    if env_id == NO_ENV and not is_offline(changes):
        raise UsageError("only a run with offline=true can do without env=")


def _follow_steps(config: Config, saved: Settings | None, kept: Kept) -> None:
    """Give the schedules and the buffer their sizes, where those are left to `steps`."""
    for key in ("steps", "schedule_steps"):  # So that 1e5 and 100000 give the same settings.
        with contextlib.suppress(KeyError, ValueError):  # A reference, or one for the checks.
            config[key] = _COUNT.validate_python(config[key])
    if kept.schedule_steps and config.get("schedule_steps") == "${steps}":
        config["schedule_steps"] = kept.schedule_steps
    config["auto_capacity"] = None
    if isinstance(memory := config.get("memory"), dict) and memory.get("capacity") == "auto":
        steps: Any = config.get("steps")
        steps = resolve(config)["steps"] if isinstance(steps, str) else steps
        is_count = isinstance(steps, int) and steps < 2**62  # If not, the checks will name it.
        wanted = chosen = max(LEAST_CAPACITY, steps if is_count else 0)
        if config["logged"]:
            wanted = chosen = config["logged"]["size"]
        elif saved and saved.wanted_capacity and saved.steps == steps:  # The same run once more.
            wanted, chosen = saved.wanted_capacity, saved.memory.capacity
        memory["capacity"] = kept.capacity or chosen
        config["auto_capacity"] = {"wanted": wanted, "chosen": memory["capacity"]}


def amend(saved: Settings, request: Request, envs: Environments) -> Settings:
    """The settings that `resume=` asks of a saved run. The caller decides what may change."""
    config = saved.model_dump()
    for group, name in request.groups.items():
        if group == "env":
            config["env"]["id"] = choose_env(name, envs)[1]
        else:
            known = catalog.is_users(name)
            config["choices"][group] = name if known else catalog.choose(group, name)
    apply(config, request.changes)
    config["label"] = request.places.get("label", saved.label)
    return check_settings(config | {"env_arguments": saved.env_arguments or request.env_arguments})


def choose_env(name: str, envs: Environments) -> tuple[str | None, str]:
    """The short name of the environment that `env=name` means, if it has one, and its id."""
    ids = preset_ids()
    if name == NO_ENV:
        return None, name
    if preset := catalog.find("env", name):
        return preset, ids[preset]
    if "," in name:
        catalog.choose("env", name)
    env_id = envs.canonical_id(name)
    return next((preset for preset in ids if ids[preset] == env_id), None), env_id


def _defaults(groups: dict[str, str], changes: Sequence[Change], envs: Environments) -> Config:
    """Layers 1 and 2. `changes` only say which environment and which classes they are for."""
    offline, pretrained = is_offline(changes), envs.sources.pretrained
    if not (name := groups.get("env") or _last(changes, "env.id") or NO_ENV * offline):
        presets = ", ".join(catalog.names("env"))
        raise UsageError(f"name an environment, such as env=Pendulum. The presets are {presets}")
    preset, env_id = choose_env(name, envs)
    is_game = env_id.startswith("ALE/") or (preset is None and envs.is_atari(env_id))
    files, classes = _choose_files(groups, changes)
    files["env"] = preset or ("Atari" if is_game else "any")

    def as_asked(section: Config) -> EnvSettings:
        config = load_choices(files)
        config["env"] = merged(config["env"], section)
        apply(config, [change for change in changes if change.path[0] in ("env", "seed")])
        return check(EnvSettings, resolve(config)["env"], "env.")

    env = as_asked(section := {"id": env_id})
    own_wrappers = env.wrappers != load_choices(files)["env"]["wrappers"]
    if is_game and (own_wrappers or env.kwargs.get("obs_type") == "ram"):
        files["env"] = "any"  # It has the frames that the id was registered with.
        env = as_asked(section := section | _for_atari_wrappers(env.wrappers * own_wrappers))
    recurrent = _recurs(changes, classes)
    if "agent" not in files:
        logged = env_id == NO_ENV and describe_logs(envs.sources, changes, env_id).spaces
        is_discrete = (
            has_choices(logged) if logged else isinstance(envs.action_space(env), COUNTABLE)
        )
        usual, tuned = "dqn" if is_discrete else "sac", catalog.tuned_agents(files["env"])
        files["agent"] = "ddpg" if usual == "sac" and (recurrent or tuned == ["ddpg"]) else usual
        if offline or pretrained:
            files["agent"] = default_agent(is_discrete)
    if not (offline or pretrained):
        files["tuned"] = tuned_file(files["env"], is_game, files["agent"], recurrent)

    config = load_choices(files)
    config["env"] = merged(config["env"], section)
    if offline or pretrained:
        config = with_offline_values(config, changes, pretrained)
    config["choices"]["env"] = preset if preset and env.id == env_id else env.id
    if catalog.is_users(domains := groups.get("domains", "")):
        config = merged(config, read_domains(as_path(domains)))
        config["choices"]["domains"] = domains
    if own_wrappers:  # They may change the units that a preset expects.
        config["agent"] |= {"normalize_obs": True, "normalize_reward": True, "scale_obs": False}
    if env.stack > 1:
        _share_frames(config, env, "memory/storage" in files.keys() | classes.keys())
    for group, (path, cls) in classes.items():
        _use_class(config, group, path, cls)
    return config


def _fitting_defaults(
    groups: dict[str, str], changes: Sequence[Change], envs: Environments
) -> Config:
    """The defaults, fitted to the networks of `load_agent`. The code that it names is not taken."""
    if (source := envs.sources.agent) is None:
        return _defaults(groups, changes, envs)
    agent, stack = source.choices["agent"], Change(("env", "stack"), source.env.stack)
    chosen = {"agent": agent} if agent in catalog.names("agent") else {}
    recurrent = Change(("agent", "recurrent"), source.agent.get("recurrent", False))
    config = _defaults(chosen | groups, [stack, recurrent, *changes], envs)
    if config["agent"].keys() >= {*_OF_SEQUENCES} and recurrent.value:
        config["agent"] |= {key: source.agent[key] for key in _OF_SEQUENCES}
        config["batch_size"] = source.batch_size
    apply(config, [stack])
    left = {"network", *(() if config["choices"]["agent"] == agent else _OF_ALGORITHM)}
    for key in ({*SHAPING} - left) & config["agent"].keys() & source.agent.keys():
        config["agent"][key] = copy.deepcopy(source.agent[key])
    return config


def tuned_file(env_file: str, is_game: bool, agent: str, recurrent: bool) -> str:
    """The name in `configs/tuned`, which need not exist. A game without its own gets Atari's."""
    own = f"{'recurrent' if recurrent else env_file}_{agent}"
    if own in catalog.names("tuned"):
        return own
    return "recurrent" if recurrent else f"Atari_{agent}" if is_game else own


def _recurs(changes: Sequence[Change], classes: dict[str, tuple[str, Any]]) -> bool:
    options = classes["agent"][1].Options if "agent" in classes else AgentOptions
    asked = _last(changes, "agent.recurrent") or options.model_fields["recurrent"].default
    return check(AgentOptions, {"recurrent": asked}, "agent.").recurrent


def _choose_files(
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
        if group in _BASES and (path := _last(changes, f"{group}._target_") or path):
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


def _use_class(config: Config, group: str, path: str, cls: Any) -> None:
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


def _for_atari_wrappers(wrappers: list[str | Config]) -> Config:
    """The settings in `env` that Gymnasium's two Atari wrappers need, if the user lists them."""
    section: Config = {}
    for wrapper in wrappers:
        options = {"_target_": wrapper} if isinstance(wrapper, str) else wrapper
        name = str(options.get("_target_")).replace(":", ".").rpartition(".")[2]
        if name == "AtariPreprocessing" and options.get("frame_skip") != 1:
            section |= {key: load_config("env/Atari")[key] for key in ("kwargs", "time_limit")}
        elif name == "FrameStackObservation":
            section["frames"] = options.get("stack_size", 1)
    return section


def _share_frames(config: Config, env: EnvSettings, storage_is_chosen: bool) -> None:
    """Hold each frame of a stack once. A flattened observation has no axis of frames."""
    config["env"]["frames"] = 1 if env.flatten else "${env.stack}"
    if config["choices"]["memory/storage"] == "full" and not storage_is_chosen:
        config["memory"]["storage"] = load_config("memory/storage/shared")
        config["choices"]["memory/storage"] = "shared"


def _with_saved_run(saved: Settings, request: Request, envs: Environments) -> Config:
    """Layers 1 to 3: a saved run's settings, with what the request changes in their defaults."""
    old = {**actual_choices(saved), "env": saved.env.id}
    own_domains = catalog.is_users(old["domains"])  # The run has all that the file said.
    old["domains"] = "none" if own_domains else old["domains"]
    kept = {g: x for g, x in old.items() if not ("memory" in request.groups and g in catalog.PARTS)}
    env = [Change(("env",), saved.env.model_dump(include={"kwargs", "stack", "flatten"}))]
    deciding = [*env, Change(("agent", "recurrent"), saved.agent.get("recurrent", False))]
    deciding.append(Change(("offline",), saved.offline))
    before = _defaults(old, deciding, envs)
    after = _defaults(kept | request.groups, deciding + request.changes, envs)
    values = saved.model_dump(exclude={*AS_TYPED, "auto_capacity"})
    if saved.wanted_capacity:
        values["memory"]["capacity"] = "auto"

    def three_way(value: Any, old: Any, new: Any) -> Any:
        """`new` where the saved `value` was the default, and otherwise `value`."""
        if not all(isinstance(x, dict) for x in (value, old, new)):
            is_reference = isinstance(old, str) and "${" in old
            default = resolve(values | {"default": old})["default"] if is_reference else old
            return new if value == default else value
        if old.get("_target_") != new.get("_target_"):  # Another class has other options.
            value = {key: x for key, x in value.items() if key in new and key in old}
            value["_target_"] = old.get("_target_")
        elif "_target_" in old:
            value = old | value
        found = {k: three_way(*(x.get(k, _ABSENT) for x in (value, old, new))) for k in value | new}
        return {key: x for key, x in found.items() if x is not _ABSENT}

    values["env"]["id"] = before["env"]["id"]
    config: Config = three_way(values, before, after) | {"choices": after["choices"]}
    if own_domains and "domains" not in request.groups:
        config["choices"]["domains"] = saved.choices["domains"]
    return config


def _last(changes: Sequence[Change], key: str) -> str | None:
    """The value that the last change of this key gives it."""
    values = [x.value for x in changes if x.key == key and x.kind != "delete"]
    return str(values[-1]) if values else None
