"""The defaults of an agent that is a class of the user's own."""

from typing import Any

from ...agents import SAC, Agent, Rainbow

_FILES = {SAC: "sac", Rainbow: "rainbow"}


def nearest_agent(cls: type) -> str | None:
    """The file in `configs/agent` that it needs. With None, the action space decides."""
    return next((name for base, name in _FILES.items() if issubclass(cls, base)), None)


def acts_in_its_own_way(cls: type) -> bool:
    """Whether it may hand observations to its networks itself, unaware of what a policy does.

    One that defines `improve` was written after policies began to normalize and mask.
    """
    own = {name for base in cls.__mro__ if not _is_ours(base) for name in vars(base)}
    return "improve" not in own and bool(own & {"build", "act", "inputs"})


def takes_suggestions(cls: type | None) -> bool:
    """One that is built in its own way may take `next_obs` for the very next observation."""
    return cls is None or nearest_agent(cls) is not None or not acts_in_its_own_way(cls)


def release_defaults(config: dict[str, Any], cls: type[Agent[Any]]) -> None:
    """Leave out the agent's keys that `cls` lacks, and switch off what it may be unaware of."""
    known = {"_target_", "engine", *cls.Options.model_fields}
    config["agent"] = {key: value for key, value in config["agent"].items() if key in known}
    if acts_in_its_own_way(cls):
        switches = ("normalize_obs", "normalize_reward", "layer_norm", "convolve_stacks")
        config["agent"] |= dict.fromkeys(switches, False)
        config["agent"] |= {"subtract_background": False, "convolutions": None}
        config["env"] |= {"flatten": True, "action_mask": False}


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith(Agent.__module__.rpartition(".")[0] + ".")
