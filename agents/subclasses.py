"""Refusing an agent's class that would ignore its task, a setting, or one of its own methods."""

from typing import Any

import numpy as np
from gymnasium import Space

from .networks.spec import NetworkSpec

SPEC_OPTIONS = (
    "normalize_obs", "subtract_background", "convolutions", "layer_norm", "recurrent", "state_size"
)  # fmt: skip
"""The options that a `NetworkSpec` takes as they are, and that every policy must obey."""


def check_class(cls: Any, action_space: Space[Any]) -> None:
    if not isinstance(action_space, cls.action_type):
        wanted = np.ravel(cls.action_type)[0].__name__
        raise ValueError(f"{cls.__name__} needs {wanted} actions, not {action_space}")
    if hasattr(cls, "learn"):
        raise ValueError(
            f"{cls.__name__} defines learn, which is not called any more. Rename it to "
            "improve(self, batch, *extras), and return the errors and a dict of metrics, all as "
            "tensors"
        )


def check_spec(cls: type, wanted: NetworkSpec, found: NetworkSpec) -> None:
    """For a policy that was not made by `make_policy`."""
    for key in (*SPEC_OPTIONS, "body"):
        if getattr(wanted, key) and getattr(found, key) != getattr(wanted, key):
            raise ValueError(
                f"{cls.__name__} ignores agent.{key.replace('body', 'network')}. Let it make its "
                "policy with make_policy, or switch that off"
            )


def is_built_in_class(cls: type) -> bool:
    """Whether none of its code is a user's."""
    return all(
        base.__module__.split(".")[0] in ("relive", "abc", "typing", "builtins")
        for base in cls.__mro__
    )
