"""The defaults that follow from stacked frames: Atari's preset, and what `env.stack` implies."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..envs.registry import is_atari
from .overrides import Change, names_key

_STORAGE = "memory/storage"
_FULL, _SHARED = "relive.memory.FullStorage", "relive.memory.SharedStorage"


def atari_or(preset: str, env_id: str, changes: Sequence[Change]) -> str:
    """The file in `configs/env`. The console's RAM is no picture, so it is not preprocessed.

    With a user's wrappers, an ALE/ id keeps the rest of Atari's preset and other spellings get
    none. A game's own preset is then left out, since it counts on the usual pictures.
    """
    wraps = names_key(changes, "env", "wrappers")
    reads_ram = "'ram'" in repr([change.value for change in changes])
    is_ale = env_id.startswith("ALE/")
    if is_ale and (wraps or reads_ram):
        return "Atari" if wraps else "any"
    if preset == "any" and (is_ale or (not (wraps or reads_ram) and is_atari(env_id))):
        return "Atari"
    return preset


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
