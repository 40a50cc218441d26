"""The defaults that follow from stacked frames: Atari's preset, and what `env.stack` implies."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..envs.registry import is_atari
from .overrides import Change, names_key

_STORAGE = "memory/storage"
_FULL, _SHARED = "relive.memory.FullStorage", "relive.memory.SharedStorage"


def gets_atari_preset(env_id: str, changes: Sequence[Change]) -> bool:
    """An ALE/ id always does. Other spellings do unless the user has preprocessing in mind."""
    if env_id.startswith("ALE/"):
        return True
    own = names_key(changes, "env", "wrappers") or "'ram'" in repr([x.value for x in changes])
    return not own and is_atari(env_id)


def follow_stack(
    config: dict[str, Any], groups: Mapping[str, str], changes: Sequence[Change]
) -> None:
    """Where the user asks for a stack, it replaces the preset's, and its frames are held once."""
    env, memory = config.get("env"), config.get("memory")
    if not (
        names_key(changes, "env", "stack") and isinstance(env, dict) and isinstance(memory, dict)
    ):
        return
    if not names_key(changes, "env", "wrappers"):
        env["wrappers"] = [x for x in env["wrappers"] if "FrameStackObservation" not in str(x)]
    elif env.get("stack") == 1:
        return
    if not names_key(changes, "env", "frames"):
        # A flattened Dict or Tuple has no first axis on which to find the frames.
        env["frames"] = 1 if env.get("flatten") else "${env.stack}"
    chosen = _STORAGE in groups or names_key(changes, "memory", "storage", "_target_")
    if env.get("stack") != 1 and not chosen and memory.get("storage") == {"_target_": _FULL}:
        memory["storage"] = {"_target_": _SHARED, "frames": "${env.frames}"}
        config["choices"][_STORAGE] = "shared"
