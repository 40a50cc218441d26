"""Reading settings that were saved before some of today's keys existed.

A new key gets a row in `ADDED`, with the value that reproduces older runs. That value never
changes, whatever becomes of the default in `configs/`.
"""

import copy
from typing import Any, NamedTuple


class Added(NamedTuple):
    key: str
    value: Any
    beside: str | None = None
    """Add it only to a section that has this key: `sigma` marks an agent like DDPG, say.

    `key=value` asks for that value too."""


ADDED = [
    Added("agent.layer_norm", False),
    Added("agent.network", None),
    Added("agent.weight_decay", 0.0),
    Added("agent.normalize_obs", False),
    Added("agent.normalize_reward", False),
    Added("agent.convolve_stacks", False),
    Added("agent.convolutions", None),
    Added("agent.subtract_background", False),
    Added("agent.dueling_streams", 1, beside="dueling"),
    Added("agent.actor_lr", None, beside="actor_delay"),
    Added("agent.actor_maximizes", "min", beside="learn_temperature"),
    Added("env.stack", 1),
    Added("env.flatten", True),
    Added("env.action_mask", False),
    Added("eval.share_env", False),
    Added("eval.stop_at", None),
    Added("eval.time_limit", None),
    Added("load_agent", None),
    Added("memory.hindsight", None),
    Added("memory.retention.correct_bias", False, beside="_target_=relive.memory.RewardRetention"),
    Added("checkpoint.minutes", 0),
]


def upgrade(saved: Any) -> Any:
    """A copy of `saved` that has every key. What is malformed is left for the checks to name."""
    settings = copy.deepcopy(saved)
    for key, value, beside in ADDED:
        *parents, last = key.split(".")
        section = settings
        for parent in parents:
            section = section.get(parent) if isinstance(section, dict) else None
        if isinstance(section, dict) and (beside is None or _has(section, beside)):
            section.setdefault(last, copy.deepcopy(value))
    return settings


def _has(section: dict[str, Any], mark: str) -> bool:
    key, _, value = mark.partition("=")
    return key in section and (not value or section[key] == value)
