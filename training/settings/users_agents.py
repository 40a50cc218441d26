"""The defaults of an agent that is a class of the user's own."""

from typing import Any

from ...agents import SAC, Agent, Rainbow

_FILES = {SAC: "sac", Rainbow: "rainbow"}


def nearest_agent(cls: type) -> str | None:
    """The file in `configs/agent` that it needs. With None, the action space decides."""
    return next((name for base, name in _FILES.items() if issubclass(cls, base)), None)


def release_defaults(config: dict[str, Any], cls: type[Agent[Any]]) -> None:
    """Leave out the agent's keys that `cls` lacks."""
    known = {"_target_", "engine", *cls.Options.model_fields}
    config["agent"] = {key: value for key, value in config["agent"].items() if key in known}
