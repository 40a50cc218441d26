"""Naming a group of runs by the settings that set it apart, as they would be typed."""

import contextlib
from collections.abc import Collection
from pathlib import Path

from ...settings import catalog
from ...settings.compose import implied_by, load_choices
from ...settings.request import SOURCES
from ...settings.schema import flatten

Flat = dict[str, str]
"""A run's settings by dotted key, as text."""
PART_KEYS = ("choices.memory/", "memory.storage", "memory.sampler", "memory.retention")
_AS_TYPED = {"True": "true", "False": "false", "None": "null"}


def departures(settings: Flat) -> set[str]:
    """The keys in which a run is not as its choices alone would make it."""
    choices = {group: settings.get(f"choices.{group}", "") for group in catalog.GROUPS}
    return {
        key
        for key, usual in flatten(implied_by(choices, settings["env.id"]))
        if "${" not in str(usual)
        and usual != "auto"
        and settings.get(key) not in (None, str(usual), f"{usual}.0")
    }


def distinguishing_keys(
    settings: list[Flat], given: Collection[str] = (), among: tuple[str, ...] = ("",)
) -> list[str]:
    """The choices and those of `given` that vary, and as few other keys as tell the runs apart."""
    keys = dict.fromkeys(key for one in settings for key in one if key.startswith(among))
    chosen: list[str] = []
    for key in sorted(keys, key=lambda k: (not k.startswith("choices."), k not in given, "." in k)):
        before, after, alone = (
            len({tuple(one.get(k) for k in known) for one in settings})
            for known in (chosen, [*chosen, key], [key])
        )
        if after > before or (alone > 1 and (key in given or key.startswith("choices."))):
            chosen.append(key)
    return chosen


def words(settings: Flat, keys: list[str]) -> dict[str, str]:
    """Those `keys` that the name of the memory does not imply, with their values."""
    implied, found = _preset_parts(settings["choices.memory"]), {}
    for key in keys:
        if (value := settings.get(key)) is not None and value != implied.get(key):
            if key in SOURCES:
                with contextlib.suppress(ValueError):
                    value = str(Path(value).relative_to(Path.cwd()))
            found[key.removeprefix("choices.")] = _AS_TYPED.get(value, value.replace(", ", ","))
    return found


def spell(found: dict[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in found.items())


def matches(found: dict[str, str], typed: str) -> bool:
    """Whether each word of `typed` is among those `found`, with or without its key."""
    own = {(key, _plain(value)) for full, value in found.items() for key in (full, "")}
    wanted = (word.partition("=")[::2] if "=" in word else ("", word) for word in typed.split())
    return all((key, _plain(value)) in own for key, value in wanted)


def _plain(value: str) -> str | float:
    with contextlib.suppress(ValueError):
        return float(value)
    return catalog.find("memory", value) or value.lower()


def _preset_parts(memory: str) -> Flat:
    if memory not in catalog.names("memory"):
        return {}
    preset = flatten(load_choices({"memory": memory}))
    return {key: str(value) for key, value in preset if key.startswith(PART_KEYS)}
