"""How two runs' settings differ, and which differences a resumed run may have."""

import contextlib

from ...common.errors import UsageError
from .combinations import with_all_options
from .schema import Settings, flatten

CHANGEABLE = (
    "steps", "device", "threads", "subprocesses", "remote", "render", "agent.engine", "log",
    "eval.every", "eval.episodes", "eval.max_steps", "eval.time_limit", "eval.stop_at",
    "checkpoint", "env.max_failures", "label",
)  # fmt: skip
"""The keys that a resumed run may change. Anything else would make it another run."""
_INCIDENTAL = ("choices", "launch_folder", "env_arguments", "auto_capacity", "logged")


def is_changeable(key: str) -> bool:
    return f"{key}.".startswith(tuple(f"{free}." for free in CHANGEABLE + _INCIDENTAL))


def differences(old: Settings, new: Settings) -> dict[str, str]:
    """Each setting that differs, in words, by its dotted key. Only `new`'s agent is imported."""
    if old.agent.get("_target_") == new.agent["_target_"]:
        with contextlib.suppress(UsageError):
            old = with_all_options(old)
    before, after = (
        dict(flatten(x.model_dump())) | {"the domains": ", ".join(x.domains.variants)}
        for x in (old, new)
    )
    return {
        key: f"{key} ({before.get(key, 'unset')} to {after.get(key, 'unset')})"
        for key in before | after
        if before.get(key) != after.get(key)
    }


def fixed_differences(old: Settings, new: Settings) -> list[str]:
    """Each setting that a resumed run may not change but that differs, in words."""
    return [words for key, words in differences(old, new).items() if not is_changeable(key)]
