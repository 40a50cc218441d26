"""Settings that an earlier release stored, converted to today's.

A new key gets a row at the end of `ADDED`, with the value that reproduces older runs. That value
never changes, whatever becomes of the default in `configs/`.
"""

import contextlib
import copy
import shlex
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from .overrides import key_of, merged

SCHEMA = "schema"
"""The key under which a `config.yaml` says how many rows `ADDED` had when it was written."""


class Added(NamedTuple):
    key: str
    value: Any
    beside: str | None = None
    """Add it only to a section that has this key: `sigma` marks an agent like DDPG, say.

    `key=value` asks for that value too."""


_COLUMNS = (
    "observation", "action", "reward", "episode", "time", "terminated", "truncated",
    "next_observation", "discrete",
)  # fmt: skip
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
    Added("env.max_failures", 0),
    Added("env.flatten", True),
    Added("env.action_mask", False),
    Added("eval.share_env", False),
    Added("eval.stop_at", None),
    Added("eval.time_limit", None),
    Added("load_agent", None),
    Added("memory.hindsight", None),
    Added("memory.retention.correct_bias", False, beside="_target_=relive.memory.RewardRetention"),
    Added("checkpoint.minutes", 0),
    Added("agent.channels", "shorter"),
    Added("env_arguments", None),
    Added("load_buffer_ordered", False),
    Added("memory.retention.fade_steps", 100_000, beside="_target_=relive.memory.RewardRetention"),
    Added("env.ignore_late_masks", True),
    Added("auto_capacity", None),
    Added("eval.kwargs", {}),
    Added("env.float64", False),
    Added("log.hook", None),
    Added("label", None),
    Added("agent.heavy_tails", False),
    Added("agent.advantage_learning", 0.0, beside="dueling"),
    Added("agent.actor_layer_norm", True, beside="actor_delay"),
    Added("agent.recurrent", False),
    Added("agent.state_size", 64),
    Added("agent.sequence_length", 32),
    Added("agent.burn_in", 8),
    Added("offline", False),
    Added("constraint", {"reach": None, "fade_steps": None}),
    Added("columns", dict.fromkeys(_COLUMNS)),
    Added("logged", None),
    Added("agent.bootstrap", "min", beside="learn_temperature"),
    Added("agent.clip_double", False, beside="dueling"),
    Added("overlap", False),
    Added("remote", None),
]


def upgrade(saved: Any) -> Any:
    """A copy of `saved` that has every key. What is malformed is left for the checks to name."""
    settings = copy.deepcopy(saved)
    known = settings.pop(SCHEMA, 0) if isinstance(settings, dict) else 0
    with contextlib.suppress(AttributeError, LookupError, TypeError):
        if not known and "max_failures" not in settings["env"]:  # Release 0.2.0 or earlier.
            _keep_kwargs_apart(settings["env"]["kwargs"], settings["domains"]["variants"])
    for key, value, beside in ADDED[known if isinstance(known, int) else 0 :]:
        *parents, last = key.split(".")
        section = settings
        for parent in parents:
            section = section.get(parent) if isinstance(section, dict) else None
        if isinstance(section, dict) and (beside is None or _has(section, beside)):
            section.setdefault(last, copy.deepcopy(value))
    return settings


def without_foreign_keys(agent: dict[str, Any], fields: Collection[str]) -> dict[str, Any]:
    """An agent's options, less those that `upgrade` gave to a user's class that lacks them."""
    added = [(key.removeprefix("agent."), x) for key, x, _ in ADDED if key.startswith("agent.")]
    return {key: x for key, x in agent.items() if key in fields or (key, x) not in added}


def read_as_in_0_2(config: Path) -> Any:
    """Until release 0.2.0, a run's own file held text such as 1e-3 without quotes."""
    return yaml.safe_load(config.read_bytes())


def keys_given_in_0_1(log: Path, keys: Iterable[str]) -> set[str]:
    """Release 0.1.0 kept no `given.txt`. Its log has the command, and a sweep's names some keys."""
    try:
        with log.open(encoding="utf-8", errors="replace") as file:
            words = shlex.split(file.readline())
    except (OSError, ValueError):
        words = []
    in_name = {key for key in keys if f"_{key}=" in log.parent.name}
    return in_name | {key_of(word) for word in words if "=" in word or word.startswith("~")}


def _keep_kwargs_apart(common: dict[str, Any], variants: dict[str, Any]) -> None:
    """A domain's dict replaced that in `env.kwargs`, into which it would now be merged."""
    own = [variant["kwargs"] for variant in variants.values()]
    for key in [*common]:
        if any(key in kwargs and merged(common[key], kwargs[key]) != kwargs[key] for kwargs in own):
            value = common.pop(key)
            for kwargs in own:
                kwargs.setdefault(key, copy.deepcopy(value))


def _has(section: dict[str, Any], mark: str) -> bool:
    key, _, value = mark.partition("=")
    return key in section and (not value or section[key] == value)
