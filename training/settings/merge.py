"""The one merge that gives a new run its settings. Each layer overrides those before it:

1. `configs/train.yaml`, and the files of the environment, the agent and the memory;
2. the preset in `configs/tuned` or `offline.yaml`, and the files of the domains and the model;
   then the agent of the run in `load_agent=`, and the shapes of its networks;
3. a saved run, or the user's file;
4. the command line.

The first two are in `defaults.py`.
"""

import contextlib
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from ...agents.options import Count
from ...common.errors import UsageError
from . import catalog
from .combinations import check_settings
from .defaults import Environments, choose_env, defaults, fitted_defaults
from .differences import is_changeable
from .files import actual_choices
from .imports import search_in
from .offline import (
    Sources,
    describe_logs,
    is_offline,
)
from .overrides import PLACES, Change, apply, resolve
from .request import AS_TYPED, EVERYTHING, Kept, Request
from .schema import (
    LEAST_CAPACITY,
    NO_ENV,
    EnvSettings,
    Settings,
    check,
)

Config = dict[str, Any]
_ABSENT: Any = object()
_COUNT = TypeAdapter(Count)


def merge(request: Request, envs: Environments, kept: Kept | None = None) -> Settings:
    """The settings of the new run that `request` asks for, or of the one that has `kept` some."""
    kept = kept or Kept()
    if request.saved is None:
        search_in(str(Path.cwd()))
        groups = dict(kept.groups) | request.groups
        config = fitted_defaults(groups, request.changes, envs)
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


def _with_saved_run(saved: Settings, request: Request, envs: Environments) -> Config:
    """Layers 1 to 3: a saved run's settings, with what the request changes in their defaults."""
    old = {**actual_choices(saved), "env": saved.env.id}
    own_domains = catalog.is_users(old["domains"])  # The run has all that the file said.
    old["domains"] = "none" if own_domains else old["domains"]
    kept = {g: x for g, x in old.items() if not ("memory" in request.groups and g in catalog.PARTS)}
    env = [Change(("env",), saved.env.model_dump(include={"kwargs", "stack", "flatten"}))]
    deciding = [*env, Change(("agent", "recurrent"), saved.agent.get("recurrent", False))]
    deciding.append(Change(("offline",), saved.offline))
    before = defaults(old, deciding, envs)
    after = defaults(kept | request.groups, deciding + request.changes, envs)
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
