"""A run's defaults: the first two layers of `merge.py`.

They depend on the choices and on the values in `env`, never on how those were typed.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...agents import AgentOptions
from ...agents.networks.choices import COUNTABLE
from ...common.errors import UsageError
from . import catalog
from .classes import choose_files, use_class
from .files import load_choices, load_config, preset_ids, read_domains
from .offline import (
    Sources,
    default_agent,
    describe_logs,
    has_choices,
    is_offline,
    with_offline_values,
)
from .overrides import Change, apply, as_path, last_value, merged, resolve
from .schema import NO_ENV, EnvSettings, check

Config = dict[str, Any]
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


def defaults(groups: dict[str, str], changes: Sequence[Change], envs: Environments) -> Config:
    """Layers 1 and 2. `changes` only say which environment and which classes they are for."""
    offline, pretrained = is_offline(changes), envs.sources.pretrained
    if not (name := groups.get("env") or last_value(changes, "env.id") or NO_ENV * offline):
        presets = ", ".join(catalog.names("env"))
        raise UsageError(f"name an environment, such as env=Pendulum. The presets are {presets}")
    preset, env_id = choose_env(name, envs)
    is_game = env_id.startswith("ALE/") or (preset is None and envs.is_atari(env_id))
    files, classes = choose_files(groups, changes)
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
        online = _online_agent(is_discrete, files["env"], recurrent)
        files["agent"] = default_agent(is_discrete) if offline or pretrained else online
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
        use_class(config, group, path, cls)
    return config


def fitted_defaults(
    groups: dict[str, str], changes: Sequence[Change], envs: Environments
) -> Config:
    """The defaults, fitted to the networks of `load_agent`. The code that it names is not taken."""
    if (source := envs.sources.agent) is None:
        return defaults(groups, changes, envs)
    agent, stack = source.choices["agent"], Change(("env", "stack"), source.stack)
    chosen = {"agent": agent} if agent in catalog.names("agent") else {}
    recurrent = Change(("agent", "recurrent"), source.agent.get("recurrent", False))
    config = defaults(chosen | groups, [stack, recurrent, *changes], envs)
    if config["agent"].keys() >= {*_OF_SEQUENCES} and recurrent.value:
        config["agent"] |= {key: source.agent[key] for key in _OF_SEQUENCES}
        config["batch_size"] = source.batch_size
    apply(config, [stack])
    left = {"network", *(() if config["choices"]["agent"] == agent else _OF_ALGORITHM)}
    for key in ({*SHAPING, "temperature"} - left) & config["agent"].keys() & source.agent.keys():
        config["agent"][key] = copy.deepcopy(source.agent[key])
    return config


def tuned_file(env_file: str, is_game: bool, agent: str, recurrent: bool) -> str:
    """The name in `configs/tuned`, which need not exist. A game without its own gets Atari's."""
    own = f"{'recurrent' if recurrent else env_file}_{agent}"
    for name in (own, *[env_file] * (not recurrent)):
        if name in catalog.names("tuned"):
            return name
    return "recurrent" if recurrent else f"Atari_{agent}" if is_game else own


def _online_agent(is_discrete: bool, env_file: str, recurrent: bool) -> str:
    if is_discrete:
        return "dqn"
    return "ddpg" if recurrent or catalog.tuned_agents(env_file) == ["ddpg"] else "sac"


def _recurs(changes: Sequence[Change], classes: dict[str, tuple[str, Any]]) -> bool:
    options = classes["agent"][1].Options if "agent" in classes else AgentOptions
    asked = last_value(changes, "agent.recurrent") or options.model_fields["recurrent"].default
    return check(AgentOptions, {"recurrent": asked}, "agent.").recurrent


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
