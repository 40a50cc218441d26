"""The defaults of a run that learns from logs, and of one that takes such a run online."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...agents.networks.choices import COUNTABLE
from ...agents.options import Checked
from ...common.errors import UsageError
from ...common.nested import list_parts
from ...common.spaces import build_space
from .files import load_config
from .overrides import Change, apply, merged
from .schema import NO_ENV, ColumnSettings, Logged, LoggedSpaces, Settings, check

Config = dict[str, Any]
_EXPLORING = ("agent.epsilon", "agent.sigma", "agent.noise", "agent.ou_theta")


class Sources(NamedTuple):
    """What `load_buffer` and `load_agent` hold, which `plan.py` finds by opening them."""

    describe: Callable[[ColumnSettings, bool], Logged] | None = None
    """The data, with its spaces if those are wanted."""
    pretrained: Settings | None = None
    """The settings of `load_agent`, if that is an offline run and `load_buffer` is given too."""
    agent: Settings | None = None
    """The settings of `load_agent`, whatever its run."""


class _Switch(Checked):
    offline: bool


def is_offline(changes: Sequence[Change]) -> bool:
    values = [change.value for change in changes if change.key == "offline"]
    return bool(values) and check(_Switch, {"offline": values[-1]}).offline


def describe_logs(sources: Sources, changes: Sequence[Change], env_id: str) -> Logged:
    if sources.describe is None:
        raise UsageError("offline=true learns from logs: add load_buffer=")
    config = {"columns": load_config("train")["columns"]}
    apply(config, [change for change in changes if change.path[0] == "columns"])
    return sources.describe(check(ColumnSettings, config["columns"], "columns."), env_id == NO_ENV)


def has_choices(logged: LoggedSpaces) -> bool:
    return all(isinstance(part, COUNTABLE) for _, part in list_parts(build_space(logged.action)))


def default_agent(is_discrete: bool) -> str:
    return str(load_config("offline")["agents"]["discrete" if is_discrete else "continuous"])


def with_offline_values(
    config: Config, changes: Sequence[Change], pretrained: Settings | None
) -> Config:
    """`config` with the values of `configs/offline.yaml`, and the `pretrained` run's aims."""
    file = load_config("offline")
    layers = [file["offline"]]
    if pretrained is not None:
        gamma, reach = pretrained.agent["gamma"], pretrained.constraint.reach
        layers.append({"agent": {"gamma": gamma}, "constraint": {"reach": reach}})
    if not is_offline(changes):
        layers.append(file["online"])
    elif named := [change.key for change in changes if change.key.startswith(_EXPLORING)]:
        raise UsageError(f"{named[0]} would have no effect, since offline=true explores nothing")
    for layer in layers:
        agent = {key: x for key, x in layer["agent"].items() if key in config["agent"]}
        config = merged(config, layer | {"agent": agent})
    if config["env"]["id"] == NO_ENV:
        config["eval"] |= {"episodes": 0, "every": 0}
    reaches = [change.value for change in changes if change.key == "constraint.reach"]
    if [config["constraint"]["reach"], *reaches][-1] is None:
        config["constraint"]["fade_steps"] = None
    return config
