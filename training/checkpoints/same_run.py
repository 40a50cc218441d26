"""Whether a command repeats the one that started a run, whatever defaults have changed since.

Only settings that one of the two commands names are compared. The rest stay as they were saved.
"""

import shlex
from collections.abc import Collection
from pathlib import Path

from ..settings import catalog
from ..settings.compose import is_users
from ..settings.files import read_domains
from ..settings.overrides import Change, apply, as_path
from ..settings.request import EVERYTHING, Request, key_of
from ..settings.schema import Settings, check_settings, differences, flatten, is_changeable
from . import run_folder


def named_keys(request: Request) -> set[str]:
    """The keys that a request names, itself or through its file of domains."""
    name = request.groups.get("domains", "")
    in_file = dict(flatten(read_domains(as_path(name)))) if is_users(name) else {}
    return request.keys() | in_file.keys()


def first_keys(folder: Path, saved: Settings) -> set[str]:
    """The keys that the command which started a run named."""
    if (recorded := run_folder.read_given(folder)) is not None:
        return recorded
    # Release 0.1.0 kept no list. Its log has the command, and a sweep's names have the main keys.
    keys = {key for key, _ in flatten(saved.model_dump()) if f"_{key}=" in folder.name}
    try:
        with (folder / run_folder.LOG).open(encoding="utf-8", errors="replace") as log:
            words = shlex.split(log.readline())
    except (OSError, ValueError):
        words = []
    return keys | {key_of(word) for word in words if "=" in word or word.startswith("~")}


def inherited_groups(saved: Settings, first: Collection[str]) -> dict[str, str]:
    """The choices that were left to the defaults, and on which other keys' meanings depend."""
    return {
        group: saved.choices[group]
        for group in ("agent", "memory")
        if not _covers(first, f"choices.{group}") and saved.choices[group] in catalog.names(group)
    }


def disagreements(saved: Settings, asked: Settings, request: Request, keys: set[str]) -> list[str]:
    """Each of `keys` that makes `asked`, the request's settings today, another run, in words."""
    found = differences(saved, asked)
    # An id may have gained a preset, and a preset may have moved to a newer id.
    same_preset = catalog.find("env", request.groups.get("env", "")) == saved.choices["env"]
    found.pop("choices.env", None)
    if not same_preset:
        keys = keys | {"env.id"}
    if any(key.startswith("domains.variants") for key in keys):
        keys = keys | {"the domains"}
    return [
        words.removeprefix("choices.")
        for key, words in found.items()
        if _covers(keys, key) and (key.startswith("choices.") or not is_changeable(key))
    ]


def continued(saved: Settings, asked: Settings, keys: Collection[str]) -> Settings:
    """`saved`, with those of `keys` that a resumed run may change taken from `asked`."""
    config = saved.model_dump()
    changes = [
        Change(tuple(key.split(".")), value)
        for key, value in flatten(asked.model_dump(exclude={"choices"}))
        if is_changeable(key) and (key == "launch_folder" or _covers(keys, key))
    ]
    apply(config, changes)
    return check_settings(config)


def _covers(keys: Collection[str], key: str) -> bool:
    return EVERYTHING in keys or any(f"{key}.".startswith(f"{named}.") for named in keys)
