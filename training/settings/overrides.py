"""Reading `key=value` words with Hydra's parser, and applying them.

Hydra applies overrides only while it composes. These also go onto saved settings and users' files.
"""

import copy
import functools
import math
import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import Container, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ...common.errors import UsageError, suggest
from . import catalog

SOURCES = ("load_buffer", "load_agent")
PLACES = ("out", "resume", *SOURCES, "load_buffer_timeout", "config", "trust", "label")
"""The keys that say where and how a command works, and the run's label. They are taken as typed."""
OUT_KEYS = ("out", "hydra.run.dir", "hydra.sweep.dir")
GROUP_OF = {group: group for group in catalog.GROUPS} | {
    part.replace("/", ".") + ending: part for part in catalog.PARTS for ending in ("", "._target_")
}
"""The group that a key chooses in. `memory.sampler=` replaces a part as `memory/sampler=` does."""
LITERAL = (*GROUP_OF, *PLACES, *OUT_KEYS)
_FREE = ("env.kwargs.", "eval.kwargs.", "domains.variants.")
"""The sections whose keys the user names."""


class Change(NamedTuple):
    path: tuple[Any, ...]
    value: Any
    kind: Literal["set", "add", "offer", "delete"] = "set"
    """A file has no + to add a key with, so it offers each. A user's own class takes any."""

    @property
    def key(self) -> str:
        return ".".join(map(str, self.path))


def key_of(word: str) -> str:
    """The dotted key of the setting that a `key=value` word names."""
    key = word.partition("=")[0].lstrip("+~")
    return f"choices.{GROUP_OF[key.lower()]}" if key.lower() in GROUP_OF else key


def overlaps(key: str, others: Iterable[str]) -> bool:
    """Whether `key` is one of `others`, lies within one, or holds one."""
    return any(f"{key}.".startswith(f"{x}.") or x.startswith(f"{key}.") for x in others)


def split(
    arguments: Sequence[str], literal: Collection[str]
) -> tuple[dict[str, str | None], list[str]]:
    """The values of the `literal` keys, and the other arguments.

    Paths and names are taken as typed. Hydra's grammar would refuse an accent or a comma in them,
    and read 2026_12_25 as a number.
    """
    taken, rest = dict[str, str | None](), []
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if key.startswith("-") or not (equals or key.startswith("~")):
            raise UsageError(f"{argument} is not of the form key=value. See --help")
        if (key := key.lstrip("+").lower()) not in literal:
            rest.append(argument)
        elif not value:
            raise UsageError(f"{key}= needs a value")
        elif value == "null":
            taken[key] = None
        else:
            quoted = len(value) > 2 and value[0] == value[-1] and value[0] in "'\""
            taken[key] = value[1:-1] if quoted else value
    return taken, rest


def as_path(text: str) -> Path:
    """Shells leave the ~ in key=~/runs alone. Unlike pathlib, this accepts a ~ that is no one's."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


@functools.lru_cache(maxsize=1000)  # A sweep repeats its words, and the parser is slow.
def parse(text: str) -> Override:
    try:
        return OverridesParser.create().parse_override(text)
    except HydraException as error:
        raise UsageError(
            f"cannot read {text}. Text with special characters needs inner quotes: key=\"'a=b'\""
        ) from error


def is_hydras(word: str) -> bool:
    return word.lstrip("+~").startswith(("hydra/", "hydra."))


def read_change(text: str) -> Change:
    """Parse a word of Hydra's grammar: key=value, +new=value or ~key."""
    override = parse(text)
    if override.is_sweep_override():
        raise UsageError(
            f"{text} gives several values. For a sweep add -m; a list is written [a,b]"
        )
    path = tuple(override.key_or_group.split("."))
    if override.is_delete():
        return Change(path, None, "delete")
    adding = override.is_add() or override.is_force_add()
    return Change(path, override.value(), "add" if adding else "set")


def apply(config: dict[str, Any], changes: Sequence[Change]) -> None:
    """As in Hydra, a dict is merged into the one that is there, and a number indexes a list."""
    for change in copy.deepcopy(changes):
        (*parents, last), value, kind = change
        section: Any = config
        free = change.key.startswith(_FREE)
        for parent in parents:
            if free and isinstance(section, dict):
                section.setdefault(parent, {})
            place = _place(section, parent)
            section = None if place is None else section[place]
        if (place := _place(section, last)) is None:
            if not (isinstance(section, dict) and (free or _adds(kind, section))):
                hint = _hint(change.key, config, section)
                raise UsageError(f"{change.key} is not a setting.{hint}")
            section[place := last] = None
        if kind == "delete":
            del section[place]
        else:
            section[place] = merged(section[place], value)


def merged(old: Any, new: Any) -> Any:
    """`new` over `old`. Dicts are merged at every depth, and anything else is replaced."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: merged(old.get(key), value) for key, value in new.items()}


def _share_of(steps: Any, share: float, least: int = 1, most: int = 2**63) -> Any:
    """`${share_of:STEPS,SHARE,LEAST,MOST}`, rounded. What is no number is left for the checks."""
    is_number = isinstance(steps, int | float) and abs(steps) < math.inf
    return max(least, min(round(min(steps, 2**63) * share), most)) if is_number else steps


OmegaConf.register_new_resolver("share_of", _share_of, replace=True)


def resolve(config: dict[str, Any]) -> dict[str, Any]:
    """`config` with each ${reference} replaced by its value."""
    try:
        return plain(OmegaConf.create(config), resolve=True)
    except OmegaConfBaseException as error:
        raise UsageError(f"{error.full_key}: {str(error).splitlines()[0]}") from error


def plain(config: Container, resolve: bool = False) -> dict[str, Any]:
    container: Any = OmegaConf.to_container(config, resolve=resolve)
    return dict(container)


def _place(section: Any, name: Any) -> Any:
    """The key or index that `name` means in a dict or a list, or None."""
    if not isinstance(section, dict | list):
        return None
    places = section if isinstance(section, dict) else range(len(section))
    return next((place for place in places if str(place) == str(name)), None)


def _adds(kind: str, section: dict[str, Any]) -> bool:
    users = not str(section.get("_target_", "relive.")).startswith("relive.")
    return kind == "add" or (kind == "offer" and users)


def _hint(key: str, config: dict[str, Any], section: Any) -> str:
    def keys(node: dict[str, Any], prefix: str) -> list[str]:
        nested = (keys(v, f"{prefix}{k}.") for k, v in node.items() if isinstance(v, dict))
        return [*(f"{prefix}{k}" for k in node), *(name for group in nested for name in group)]

    agent = section if isinstance(section, dict) else {}
    if isinstance(section, list):
        return f" That list has {len(section)} entries, which are numbered from 0"
    if key.startswith("model.") and section is None:
        return " It needs model=dyna"
    if key.startswith("memory.hindsight.") and section is None:
        return " It needs memory=her, which takes any memory/sampler="
    if key.startswith(("agent.sigma", "agent.noise", "agent.smoothing")) and "bootstrap" in agent:
        return " The agent is SAC. For that key, add agent=ddpg or agent=td3"
    known = [name for name in keys(config, "") if not name.startswith("choices")]
    if elsewhere := [name for name in known if name.endswith("." + key.rpartition(".")[2])]:
        return f" Did you mean {' or '.join(elsewhere)}?"
    if isinstance(section, dict) and section is not config:
        options = ", ".join(name for name in section if name != "_target_") or "nothing"
        return f"{suggest(key.rpartition('.')[2], section)} {key.rpartition('.')[0]} has: {options}"
    return suggest(key, [*known, "out", "resume"] if "steps" in config else known) or " See --help"


def last_value(changes: Sequence[Change], key: str) -> str | None:
    """The value that the last change of this key gives it."""
    values = [x.value for x in changes if x.key == key and x.kind != "delete"]
    return str(values[-1]) if values else None
