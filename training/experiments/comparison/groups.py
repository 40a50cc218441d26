"""Sorting runs into groups that differ only by seed, and choosing what each is compared with."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

from ....common.errors import UsageError
from ...settings import catalog
from .labels import PART_KEYS, Flat, departures, distinguishing_keys, matches, spell, words
from .results import FinishedRun

T = TypeVar("T")

_TASK = (
    "env.id", "env.kwargs", "env.wrappers", "env.time_limit", "eval.time_limit", "domains.variants",
)  # fmt: skip
"""Returns mean different things where these differ."""
_MEMORY_KIND = ("choices.memory", *PART_KEYS)


@dataclass(frozen=True, eq=False)
class Group:
    runs: list[FinishedRun]
    words: dict[str, str]
    """The settings that set it apart from the others of its task."""

    @property
    def settings(self) -> Flat:
        return self.runs[0].settings


@dataclass(frozen=True)
class Panel:
    """A baseline, which comes first, and the groups that are compared with it."""

    title: str
    groups: dict[str, Group]
    """By label."""
    lacks_baseline: bool = False
    """Whether the user named a baseline that this task does not have."""


def arrange(results: list[FinishedRun], baseline: str | None) -> list[Panel]:
    kinds = _split(results, lambda result: tuple(sorted(result.settings.items())))
    tasks = [*map(_groups, _split(kinds, lambda runs: _part(runs[0].settings, _TASK)))]
    named = [_named(groups, baseline) if baseline else [] for groups in tasks]
    if baseline and not any(named):
        known = {f"{k}={v}" for groups in tasks for group in groups for k, v in group.words.items()}
        raise UsageError(f"baseline={baseline} fits no group. Use: {', '.join(sorted(known))}")
    among = ("choices.env", "choices.domains", *_TASK)
    task_keys = distinguishing_keys([groups[0].settings for groups in tasks], among=among)
    panels = []
    for groups, chosen in zip(tasks, named, strict=True):
        nearest = functools.partial(_nearest, bases=chosen or _default_baselines(groups))
        for members in _split(groups, nearest):
            base = nearest(members[0])
            panel = _panel([base, *(g for g in members if g is not base)], task_keys)
            panels.append(replace(panel, lacks_baseline=bool(baseline) and not chosen))
    uses = Counter(panel.title for panel in panels)
    panels = [
        replace(p, title=f"{p.title}, against {next(iter(p.groups))}") if uses[p.title] > 1 else p
        for p in panels
    ]
    return sorted(panels, key=lambda panel: _natural(panel.title))


def _groups(task: list[list[FinishedRun]]) -> list[Group]:
    settings = [runs[0].settings for runs in task]
    keys = distinguishing_keys(settings, given=set().union(*map(departures, settings)))
    groups = (Group(sorted(x, key=lambda run: run.seed), words(x[0].settings, keys)) for x in task)
    return sorted(groups, key=lambda group: _natural(" ".join(group.words.values())))


def _panel(groups: list[Group], task_keys: list[str]) -> Panel:
    first = groups[0]
    shared = {k: v for k, v in first.words.items() if all(g.words.get(k) == v for g in groups)}
    about = {k: v for k, v in (words(first.settings, task_keys) | shared).items() if k != "env"}
    labels = (
        spell({key: value for key, value in group.words.items() if key not in shared})
        or f"memory={group.settings['choices.memory']}"
        for group in groups
    )
    title = f"{first.settings['choices.env']} {spell(about)}".strip()
    return Panel(title, dict(zip(labels, groups, strict=True)))


def _named(groups: list[Group], baseline: str) -> list[Group]:
    """The groups that `baseline` describes. `vanilla` does not mean vanilla with a part swapped."""
    found = [
        g for g in groups if matches({"memory": g.settings["choices.memory"], **g.words}, baseline)
    ]
    return [group for group in found if len(group.words) == min(len(g.words) for g in found)]


def _default_baselines(groups: list[Group]) -> list[Group]:
    """The plainest group, or where memories are compared, all those with its kind of memory."""
    plainest = min(groups, key=_distance_from_plain)
    kind = _part(plainest.settings, _MEMORY_KIND)
    alike = [group for group in groups if _part(group.settings, _MEMORY_KIND) == kind]
    return [plainest] if len(alike) == len(groups) else alike


def _distance_from_plain(group: Group) -> tuple[int, ...]:
    chosen = {name: group.settings.get(f"choices.{name}") for name in catalog.GROUPS}
    return (
        chosen["memory/retention"] != "fifo",
        chosen["memory/sampler"] not in ("uniform", "with-replacement"),
        chosen["memory"] != "vanilla",
        sum(key.startswith(("memory/", *PART_KEYS)) for key in group.words),
        chosen["model"] != "none",
        chosen["agent"] not in ("dqn", "ddpg"),
        len(departures(group.settings)),
    )


def _nearest(group: Group, bases: list[Group]) -> Group:
    return min(bases, key=lambda base: len(base.settings.items() ^ group.settings.items()))


def _natural(text: str) -> list[tuple[float, str]]:
    """A key by which 500 sorts before 1000."""
    pieces = re.findall(r"(\d+\.?\d*)|(\D+)", text, re.ASCII)
    return [(float(number or 0), word) for number, word in pieces]


def _part(settings: Flat, prefixes: tuple[str, ...]) -> Hashable:
    return frozenset(item for item in settings.items() if item[0].startswith(prefixes))


def _split(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    found = defaultdict(list)
    for item in items:
        found[key(item)].append(item)
    return list(found.values())
