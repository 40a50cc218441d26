"""Sorting runs into groups that differ only by seed, and choosing what each is compared with."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from ..errors import UsageError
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
        keys = _telling_keys([runs[0].settings for runs in task])
        groups = [Group(sorted(runs, key=lambda r: r.seed), _words(runs[0], keys)) for runs in task]
        named = [group for group in groups if baseline and _matches(group, baseline)]
        matched |= bool(named)
        bases = named or _default_baselines(groups)
        for members in _split(groups, lambda group: _nearest(group, bases)):  # noqa: B023
            base = _nearest(members[0], bases)
            panels.append((base, sorted(members, key=lambda group: group is not base)))
    if baseline and not matched:
        words = {f"{k}={v}" for _, groups in panels for g in groups for k, v in g.words.items()}
        raise UsageError(f"baseline={baseline} fits no group. Use: {', '.join(sorted(words))}")
    everywhere = [base.settings for base, _ in panels]
    return [_panel(members, _telling_keys(everywhere, _TASK)) for _, members in panels]


def _panel(groups: list[Group], task_keys: list[str]) -> Panel:
    first = groups[0]
    shared = {k: v for k, v in first.words.items() if all(g.words.get(k) == v for g in groups)}
    about = {**_words(first.runs[0], task_keys), **shared}
    title = [first.settings["choices.env"], *(f"{k}={v}" for k, v in about.items() if k != "env")]
    labels = (
        " ".join(f"{key}={value}" for key, value in group.words.items() if key not in shared)
        or ("defaults" if len(groups) > 1 else f"memory={group.settings['choices.memory']}")
        for group in groups
    )
    return Panel(" ".join(title), dict(zip(labels, groups, strict=True)))


def _telling_keys(settings: list[dict[str, str]], among: tuple[str, ...] = ("",)) -> list[str]:
    """Few keys that tell all these apart. A choice comes first, and speaks for its options."""
    keys = dict.fromkeys(key for one in settings for key in one)
    ordered = sorted(keys, key=lambda key: (not key.startswith("choices."), "." in key))
    chosen: list[str] = []
    for key in (key for key in ordered if key.startswith(("choices.env", *among))):
        before, after = (
            {tuple(one.get(k) for k in known) for one in settings}
            for known in (chosen, [*chosen, key])
        )
        if len(after) > len(before):
            chosen.append(key)
    return chosen


def _words(run: Result, keys: list[str]) -> dict[str, str]:
    values = {key: run.settings[key].replace(", ", ",") for key in keys if key in run.settings}
    return {
        key.removeprefix("choices."): value.lower() if value in ("True", "False") else value
        for key, value in values.items()
    }


def _matches(group: Group, baseline: str) -> bool:
    """Whether each word of `baseline` is one of the group's, with or without its key."""
    own = {word for k, v in group.words.items() for word in (f"{k}={v}".lower(), v.lower())}
    return own.issuperset(baseline.lower().split())


def _default_baselines(groups: list[Group]) -> list[Group]:
    """Plain uniform replay where memories are compared, or else the run nearest to the preset."""
    # A sweep's folder names spell out each departure from the preset.
    plainest = min(
        groups,
        key=lambda group: (
            group.settings["choices.memory"] != "vanilla",
            [
                group.settings[f"choices.memory/{part}"]
                for part in ("storage", "sampler", "retention")
            ]
            != ["full", "uniform", "fifo"],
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
