"""Grouping the runs that differ only by seed, naming the groups, and choosing their baselines."""

import contextlib
import functools
import re
from collections import Counter
from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from ...common.errors import UsageError
from ..settings import catalog
from ..settings.defaults import tuned_file
from ..settings.files import load_choices
from ..settings.overrides import GROUP_OF, SOURCES, resolve
from ..settings.schema import LEAST_CAPACITY, flatten
from .results import FinishedRun, split_by

Flat = dict[str, str]
"""A run's settings by dotted key, as text."""
PART_KEYS = ("choices.memory/", "memory.storage", "memory.sampler", "memory.retention")
_AS_TYPED = {"True": "true", "False": "false", "None": "null"}
_CLASS_KEYS = ("agent", "agent.network", *catalog.PARTS)
_SELF_EVIDENT = ("label", "agent", "memory", "memory/sampler")
"""The keys whose values need no key in a legend."""


_TASK = (
    "env.id", "env.kwargs", "env.wrappers", "env.time_limit", "eval.time_limit", "domains.variants",
    "env_arguments", "eval.kwargs",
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
    """The groups, by label."""
    short_labels: dict[str, str]
    task: str
    lacks_baseline: bool = False
    """Whether the user named a baseline that this task does not have."""


class Name(NamedTuple):
    label: str
    short: str
    """The label with fewer keys, for a legend or a paper's table."""


def arrange(results: list[FinishedRun], baseline: str | None) -> list[Panel]:
    kinds = split_by(results, lambda result: tuple(sorted(result.settings.items())))
    tasks = [*map(_groups, split_by(kinds, lambda runs: _part(runs[0].settings, _TASK)))]
    named = [_named(groups, baseline) if baseline else [] for groups in tasks]
    if baseline and not any(named):
        known = {spell({k: v}) for groups in tasks for x in groups for k, v in x.words.items()}
        raise UsageError(f"baseline={baseline} fits no group. Use: {', '.join(sorted(known))}")
    among = ("choices.env", "choices.domains", *_TASK)
    task_keys = distinguishing_keys([groups[0].settings for groups in tasks], among=among)
    panels = []
    for groups, chosen in zip(tasks, named, strict=True):
        nearest = functools.partial(_nearest, bases=chosen or _default_baselines(groups))
        for members in split_by(groups, nearest):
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
    """A user's label stands for all the settings that its groups have in common."""
    groups, by_label = list[Group](), split_by(task, lambda runs: runs[0].settings.get("label"))
    for kinds in by_label:
        settings = [runs[0].settings for runs in kinds]
        keys = distinguishing_keys(settings, given=set().union(*map(departures, settings)))
        keys = ["label"] * (len(by_label) > 1 or len(task) == 1) + keys
        found = _with_class_names([words(one, keys) for one in settings])
        groups += map(Group, (sorted(runs, key=lambda run: run.seed) for runs in kinds), found)
    return sorted(groups, key=lambda group: _natural(" ".join(group.words.values())))


def _with_class_names(found: list[Flat]) -> list[Flat]:
    """A user's class goes without its module, unless another has its name."""
    paths = {one[key] for one in found for key in _CLASS_KEYS if key in one}
    uses = Counter(map(_class_name, paths))
    short = {path: _class_name(path) for path in paths if uses[_class_name(path)] == 1}
    return [{k: short.get(x, x) if k in _CLASS_KEYS else x for k, x in y.items()} for y in found]


def _class_name(path: str) -> str:
    return re.sub(r"^[^\W\d][\w.]*[:.](?=[^\W\d]\w*$)", "", path)


def _shared_words(groups: list[Group]) -> Flat:
    first = groups[0].words.items()
    shared = {k: v for k, v in first if all(group.words.get(k) == v for group in groups)}
    return {k: v for k, v in shared.items() if k != "label" or len(groups) > 1}


def names(groups: list[Group]) -> list[Name]:
    """What tells each of these groups from the others. No two get the same name."""
    shared, found = _shared_words(groups), list[Name]()
    for group in groups:
        own = {key: value for key, value in group.words.items() if key not in shared}
        if own.get("memory") == "vanilla" and own.keys() & {*catalog.PARTS}:
            del own["memory"]
        own = own or {"memory": group.settings["choices.memory"]}
        label = spell(own)
        while any(label == name.label for name in found):
            label += "'"
        short = (
            v if k in _SELF_EVIDENT else f"{re.split('[./]', k)[-1]}={v}" for k, v in own.items()
        )
        found.append(Name(label, " ".join(short)))
    if len({name.short for name in found}) < len(found):
        return [Name(label, label) for label, _ in found]
    return found


def _panel(groups: list[Group], task_keys: list[str]) -> Panel:
    settings, found = groups[0].settings, names(groups)
    about = {key: value for key, value in words(settings, task_keys).items() if key != "env"}
    task = f"{settings['choices.env']} {spell(about)}".strip()
    title = f"{settings['choices.env']} {spell(about | _shared_words(groups))}".strip()
    by_label = {name.label: group for name, group in zip(found, groups, strict=True)}
    return Panel(title, by_label, dict(found), task)


def _named(groups: list[Group], baseline: str) -> list[Group]:
    """The groups that `baseline` describes. `vanilla` does not mean vanilla with a part swapped."""
    found = [g for g in groups if baseline in (g.words.get("label"), spell(g.words))] or [
        g for g in groups if matches({"memory": g.settings["choices.memory"], **g.words}, baseline)
    ]
    return [group for group in found if len(group.words) == min(len(g.words) for g in found)]


def _default_baselines(groups: list[Group]) -> list[Group]:
    """The plainest group, or where memories are compared, all those with its kind of memory."""
    plainest = min(groups, key=_distance_from_plain)
    kind = _part(plainest.settings, _MEMORY_KIND)
    alike = [group for group in groups if _part(group.settings, _MEMORY_KIND) == kind]
    all_named = all(group.words.keys() == {"label"} for group in groups)
    return [plainest] if all_named or len(alike) == len(groups) else alike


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


def departures(settings: Flat) -> set[str]:
    """The keys in which a run is not as its choices alone would make it."""
    choices = {group: settings.get(f"choices.{group}", "") for group in catalog.GROUPS}
    files = {group: name for group, name in choices.items() if name in catalog.names(group)}
    # A user's agent has the defaults of the one that it extends, which is the one that fits best.
    agents = [files["agent"]] if "agent" in files else catalog.names("agent")
    found = min((_departures(settings, files | {"agent": agent}) for agent in agents), key=len)
    return {key for key in found if key in settings and not key.endswith("_target_")}


def _departures(settings: Flat, files: dict[str, str]) -> set[str]:
    is_game = settings["env.id"].startswith("ALE/")
    recurrent = settings.get("agent.recurrent") == "True"
    files["tuned"] = tuned_file(files.get("env", "any"), is_game, files["agent"], recurrent)
    config, length = load_choices(files), int(settings["schedule_steps"])
    if config["memory"]["capacity"] == "auto":
        config["memory"]["capacity"] = max(LEAST_CAPACITY, length)
    return {"schedule_steps"} | {
        key
        for key, usual in flatten(resolve(config | {"schedule_steps": length}))
        if (usual != "auto" or key == "n_step")
        and settings.get(key) not in (str(usual), f"{usual}.0")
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
    """The values of `keys`, apart from those that the memory's name implies."""
    implied, found = _preset_parts(settings["choices.memory"]), {}
    for key in keys:
        if (value := settings.get(key)) is not None and value != implied.get(key):
            if key in SOURCES:
                with contextlib.suppress(ValueError):
                    value = str(Path(value).relative_to(Path.cwd()))
            typed = value if key == "label" else _AS_TYPED.get(value, value.replace(", ", ","))
            found[GROUP_OF.get(key, key.removeprefix("choices.")).replace("._target_", "")] = typed
    return found


def spell(found: dict[str, str]) -> str:
    return " ".join(x if key == "label" else f"{key}={x}" for key, x in found.items())


def matches(found: dict[str, str], typed: str) -> bool:
    """Whether each word of `typed` is among those `found`, with or without its key."""
    own = {(key, _plain(value)) for full, value in found.items() for key in (full, "")}
    wanted = (word.partition("=")[::2] if "=" in word else ("", word) for word in typed.split())
    return all(own & {(key, _plain(x)), (key, _plain(_class_name(x)))} for key, x in wanted)


def _plain(value: str) -> str | float:
    with contextlib.suppress(ValueError):
        return float(value)
    return catalog.find("memory", value) or value.lower()


def _preset_parts(memory: str) -> Flat:
    if memory not in catalog.names("memory"):
        return {}
    preset = flatten(load_choices({"memory": memory}))
    return {key: str(value) for key, value in preset if key.startswith(PART_KEYS)}
