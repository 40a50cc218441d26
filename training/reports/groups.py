"""Sorting runs into groups that differ only by seed, and choosing what each is compared with."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from .. import catalog
from ..compose import implied_by, load_choices
from ..errors import UsageError
from ..settings import flatten
from .results import Result

T = TypeVar("T")

_TASK = ("env.id", "env.kwargs", "env.wrappers", "env.time_limit", "domains.variants")
"""Returns mean different things where these differ."""
_MEMORY_KIND = ("choices.memory", "memory.storage", "memory.sampler", "memory.retention")


@dataclass(frozen=True, eq=False)
class Group:
    runs: list[Result]
    words: dict[str, str]
    """The settings that set it apart, as they are typed."""

    @property
    def settings(self) -> dict[str, str]:
        return self.runs[0].settings


@dataclass(frozen=True)
class Panel:
    """A baseline, which comes first, and the groups that are compared with it."""

    title: str
    groups: dict[str, Group]
    """By label."""


def arrange(results: list[Result], baseline: str | None) -> list[Panel]:
    kinds = _split(results, lambda result: tuple(sorted(result.settings.items())))
    panels, matched = [], False
    for task in _split(kinds, lambda runs: _part(runs[0].settings, _TASK)):
        settings = [runs[0].settings for runs in task]
        keys = _telling_keys(settings, given=_departures(settings))
        groups = [Group(sorted(runs, key=lambda r: r.seed), _words(runs[0], keys)) for runs in task]
        groups.sort(key=lambda group: _natural(" ".join(group.words.values())))
        named = [group for group in groups if baseline and _matches(group, baseline)]
        named = [group for group in named if len(group.words) == min(len(g.words) for g in named)]
        matched |= bool(named)
        bases = named or _default_baselines(groups)
        for members in _split(groups, lambda group: _nearest(group, bases)):  # noqa: B023
            base = _nearest(members[0], bases)
            panels.append((base, sorted(members, key=lambda group: group is not base)))
    if baseline and not matched:
        words = {f"{k}={v}" for _, groups in panels for g in groups for k, v in g.words.items()}
        raise UsageError(f"baseline={baseline} fits no group. Use: {', '.join(sorted(words))}")
    everywhere = [base.settings for base, _ in panels]
    made = (_panel(members, _telling_keys(everywhere, among=_TASK)) for _, members in panels)
    return sorted(made, key=lambda panel: _natural(panel.title))


def _panel(groups: list[Group], task_keys: list[str]) -> Panel:
    first = groups[0]
    shared = {k: v for k, v in first.words.items() if all(g.words.get(k) == v for g in groups)}
    about = {**_words(first.runs[0], task_keys), **shared}
    title = [first.settings["choices.env"], *(f"{k}={v}" for k, v in about.items() if k != "env")]
    labels = (
        " ".join(f"{key}={value}" for key, value in group.words.items() if key not in shared)
        or f"memory={group.settings['choices.memory']}"
        for group in groups
    )
    return Panel(" ".join(title), dict(zip(labels, groups, strict=True)))


def _departures(settings: list[dict[str, str]]) -> set[str]:
    """The keys in which some run is not as its choices alone would make it."""
    found = set()
    for one in settings:
        choices = {group: one.get(f"choices.{group}", "") for group in catalog.GROUPS}
        for key, usual in flatten(implied_by(choices, one["env.id"])):
            if "${" not in str(usual) and not _same(one.get(key), usual):
                found.add(key)
    return found


def _same(text: str | None, value: object) -> bool:
    return text in (None, str(value), f"{value}.0")


def _telling_keys(
    settings: list[dict[str, str]], given: Collection[str] = (), among: tuple[str, ...] = ("",)
) -> list[str]:
    """Those of `given` that vary, and as few other keys as tell all these runs apart.

    Choices are tried first, since each speaks for its options.
    """
    keys = dict.fromkeys(key for one in settings for key in one)
    order = sorted(keys, key=lambda k: (not k.startswith("choices."), k not in given, "." in k))
    chosen: list[str] = []
    for key in (key for key in order if key.startswith(("choices.env", *among))):
        before, after, alone = (
            len({tuple(one.get(k) for k in known) for one in settings})
            for known in (chosen, [*chosen, key], [key])
        )
        if after > before or (alone > 1 and (key in given or key.startswith("choices."))):
            chosen.append(key)
    return chosen


def _words(run: Result, keys: list[str]) -> dict[str, str]:
    """`keys` as they are typed, without what the name of the memory implies."""
    implied = _preset_parts(run.settings["choices.memory"])
    words = {}
    for key in keys:
        if (value := run.settings.get(key)) is not None and value != implied.get(key):
            typed = value.lower() if value in ("True", "False") else value.replace(", ", ",")
            words[key.removeprefix("choices.")] = typed
    return words


def _preset_parts(memory: str) -> dict[str, str]:
    if memory not in catalog.names("memory"):
        return {}
    parts = ("choices.memory/", *_MEMORY_KIND[1:])
    return {k: str(v) for k, v in flatten(load_choices({"memory": memory})) if k.startswith(parts)}


def _natural(text: str) -> list[tuple[float, str]]:
    """A key by which 500 sorts before 1000."""
    pieces = re.findall(r"(\d+\.?\d*)|(\D+)", text, re.ASCII)
    return [(float(number or 0), word) for number, word in pieces]


def _matches(group: Group, baseline: str) -> bool:
    """Whether each word of `baseline` is one of the group's, with or without its key."""
    own = {word for k, v in group.words.items() for word in (f"{k}={v}".lower(), v.lower())}
    memory = group.settings["choices.memory"]
    return (own | {memory, f"memory={memory}"}).issuperset(baseline.lower().split())


def _default_baselines(groups: list[Group]) -> list[Group]:
    """Plain uniform replay where memories are compared, or else the run nearest to the preset."""
    # A sweep's folder names spell out each departure from the preset.
    plainest = min(
        groups,
        key=lambda group: (
            group.settings["choices.memory"] != "vanilla",
            sum(key.startswith(("memory/", *_MEMORY_KIND[1:])) for key in group.words),
            min(len(run.name) for run in group.runs),
        ),
    )
    kind = _part(plainest.settings, _MEMORY_KIND)
    alike = [group for group in groups if _part(group.settings, _MEMORY_KIND) == kind]
    return [plainest] if len(alike) == len(groups) else alike


def _nearest(group: Group, bases: list[Group]) -> Group:
    return min(bases, key=lambda base: len(base.settings.items() ^ group.settings.items()))


def _part(settings: dict[str, str], prefixes: tuple[str, ...]) -> Hashable:
    return frozenset(item for item in settings.items() if item[0].startswith(prefixes))


def _split(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    found = defaultdict(list)
    for item in items:
        found[key(item)].append(item)
    return list(found.values())
