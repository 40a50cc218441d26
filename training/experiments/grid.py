"""A sweep's grid of runs: their settings, their folders, and the checks before they start."""

import contextlib
import functools
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import xxhash
from hydra.core.override_parser.types import Glob, Override, Transformer

from ...common.errors import UsageError, writing
from ..advice.introduction import warn_of_long_work
from ..checkpoints import run_folder
from ..checkpoints.load_agent import load_agent
from ..checkpoints.load_buffer import load_buffer
from ..logs.console import Console
from ..plan import continued, disagreements, fill_in, inherited, named_keys, settings_for
from ..replay.hindsight import is_goal_environment
from ..replay.memories import RAM_SHARE
from ..run import Run
from ..settings import catalog
from ..settings.differences import differences, is_changeable
from ..settings.overrides import (
    LITERAL,
    OUT_KEYS,
    SOURCES,
    as_path,
    is_hydras,
    key_of,
    overlaps,
    parse,
)
from ..settings.request import Kept, Options, Request, read_request
from ..settings.schema import Settings, flatten

MAX_RUNS = 10_000
_MAX_NAME = 160


class Member(NamedTuple):
    """One run of a sweep."""

    home: Path | None
    """The sweep's `out=` for this run, which holds the run's folder."""
    name: str
    settings: Settings
    given: Collection[str] | None
    """The keys that the user named, or None if its folder is there already."""


def first_request(arguments: Sequence[str]) -> Request:
    """The first run's request, for the keys that all runs share."""
    words = [alternatives(argument)[0] for argument in arguments if not is_interval(argument)]
    return read_request(words, sweeping=True)


def is_interval(argument: str) -> bool:
    is_value = key_of(argument) not in LITERAL and "interval(" in argument.replace(" ", "")
    return is_value and parse(argument).is_interval_sweep()


def expand(arguments: Sequence[str]) -> dict[str, Member]:
    """Every combination of the arguments' values, by path. Two spellings of a run count once.

    `memory=glob(...)` leaves out the memories that a run's environment cannot take.
    """
    axes = [alternatives(argument) for argument in arguments]
    if math.prod(map(len, axes)) > MAX_RUNS:
        raise UsageError(f"a sweep may have at most {MAX_RUNS:,} runs")
    varied = {key_of(axis[0]) for axis in axes if len(axis) > 1}
    earlier = functools.cache(EarlierRuns)
    globbed = any(key_of(word) == "choices.memory" and "glob(" in word for word in arguments)
    has_goals: dict[str, bool] = {}
    runs: dict[str, Member] = {}
    for words in itertools.product(*axes):
        request = read_request(words, sweeping=True)
        check_places(request)
        swept = request.named() - {"label"} if "config" in varied else varied
        if "config" in varied and not (request.saved and request.saved.label):
            request.places.setdefault("label", _file_label(words, axes))
        member = _place(request, swept, earlier)
        if globbed and member.settings.memory.hindsight is not None:
            envs = [*member.settings.environments().values()]
            if repr(envs) not in has_goals:
                has_goals[repr(envs)] = all(map(is_goal_environment, envs))
            if not has_goals[repr(envs)]:
                continue
        path = str(Path(member.home or "", member.name))
        first = runs.setdefault(path, member).settings
        if first != member.settings.model_copy(update={"label": first.label}):
            raise UsageError(f"two different runs would both be called {path}: sweep them apart")
    if not runs:
        raise UsageError("memory=glob(...) finds only memories that need a goal environment")
    return runs


def _file_label(words: Sequence[str], axes: list[list[str]]) -> str:
    """The name of a run's swept file, or its folder's where the files' names are the same."""
    word, axis = next(x for x in zip(words, axes, strict=True) if key_of(x[0]).lower() == "config")
    own, *files = (Path(one.partition("=")[2]) for one in (word, *axis))
    is_shared = sum(file.stem == own.stem for file in {*files}) > 1
    return own.absolute().parent.name if is_shared else own.stem


def _place(request: Request, swept: set[str], earlier: Callable[[Path], "EarlierRuns"]) -> Member:
    """The earlier run that a request repeats, or else a new one with a name that is free."""
    out = request.places.get("out")
    try:
        settings = settings_for(request)
    except UsageError:  # Its keys may belong to an agent or a memory that was the default then.
        if out is None or not (found := earlier(as_path(out)).find(request, swept, None, None)):
            raise
        return Member(as_path(out), *found, None)
    name = _name(request, settings, swept)
    if out is None:
        return Member(None, name, settings, named_keys(request))
    home = fill_in(out, settings)
    check_home(home)
    if found := earlier(home).find(request, swept, name, settings):
        return Member(home, *found, None)
    if sibling := earlier(home).settings_of_seed(request, swept, settings):
        settings, name = sibling, _name(request, sibling, swept)
    names = (name if n == 1 else f"{name}_{n}" for n in itertools.count(1))
    name = next(free for free in names if free not in earlier(home).saved)
    if run_folder.is_run(home / name):
        run_folder.read_settings(home / name)  # Raises, and says what is wrong with them.
    run_folder.check_unused(home / name)
    return Member(home, name, settings, named_keys(request))


def alternatives(argument: str) -> list[str]:
    """`key=a,b` as `key=a` and `key=b`."""
    key, _, value = argument.partition("=")
    if is_hydras(key) or key.lstrip("+").lower() in (*OUT_KEYS, *Options.model_fields, "label"):
        return [argument]
    if key.lower() in (*SOURCES, "config"):  # Paths are taken as typed.
        whole = as_path(value).exists() or value.startswith(("'", '"'))
        return [argument] if whole else [f"{key}={path}" for path in value.split(",")]
    if key.lower() in catalog.GROUPS and "(" not in value:
        return [f"{key}={name.strip()}" for name in value.split(",")]
    if not value:
        return [argument]
    override = parse(argument)
    if not override.is_sweep_override():
        return [argument]
    if not (values := _values(override)):
        raise UsageError(f"{argument} gives no values")
    return [f"{key}={value}" for value in values]


def _values(override: Override) -> list[str]:
    if isinstance(glob := override._value, Glob):
        return glob.filter(catalog.names(override.key_or_group))
    if not override.is_discrete_sweep():
        raise UsageError(
            f"{override.input_line} is no list of values. Write a,b,c or range(10), or add "
            "search.trials=40 for a search"
        )
    values = override.sweep_iterator(Transformer.str)
    return [str(value) for value in itertools.islice(values, MAX_RUNS + 1)]


def _name(request: Request, settings: Settings, swept: set[str]) -> str:
    """A run's folder name: its choices, and the named keys that differ from the preset."""
    main, groups = ("env", "agent", "memory"), sorted(request.groups)
    chosen_only = {"env": settings.env.id, **request.groups, "agent": settings.choices["agent"]}
    plain = Request(chosen_only, saved=request.saved)
    if settings.offline:
        plain.changes = [x for x in request.changes if x.path[0] in ("offline", "columns")]
        plain.places = {"load_buffer": settings.load_buffer}
    preset = settings_for(plain)
    keys = [key for key in request.named() if overlaps(key, swept) or not is_changeable(key)]
    usual, chosen = dict(flatten(preset.model_dump())), dict(flatten(settings.model_dump()))
    usual = {
        k: x
        for k, x in usual.items()
        if x is None
        or not (k in swept and k.startswith(("load_buffer", "columns")) and settings.offline)
    }
    words = [settings.choices[group] for group in main]
    words += [f"{g.rpartition('/')[2]}={settings.choices[g]}" for g in groups if g not in main]
    words += [
        f"{key}={chosen.get(key)}"
        for key in sorted({*usual, *chosen} - {"seed"})
        if usual.get(key, {}) != chosen.get(key, {}) and overlaps(key, keys)
    ]
    name = re.sub(r"\[(\d+(?:, \d+)*)\]", lambda m: m[1].replace(", ", "x"), "_".join(words))
    safe = re.sub(r"[^\w.=-]+", "-", name, flags=re.ASCII)
    if safe != name or len(safe) > _MAX_NAME:
        safe = f"{safe[:_MAX_NAME]}_{xxhash.xxh32_hexdigest(name.encode(errors='replace'))}"
    return f"{safe}_seed{settings.seed}"


class EarlierRuns:
    """The runs that earlier sweeps left in a folder, which are recognized by their settings."""

    def __init__(self, home: Path) -> None:
        self.home, self.saved = home, dict[str, tuple[Settings, set[str]]]()
        """Each run's settings and the keys that its first command named, by folder name."""
        for run in sorted(file.parent for file in home.glob(f"*/{run_folder.CONFIG}")):
            with contextlib.suppress(UsageError):  # It matters only if a run needs its name.
                settings = run_folder.read_settings(run)
                self.saved[run.name] = settings, run_folder.read_given(run, settings)

    def find(
        self, request: Request, swept: Collection[str], name: str | None, today: Settings | None
    ) -> tuple[str, Settings] | None:
        """The folder that `request` repeats, and the settings with which it goes on.

        `name` and `today` are what a new run would get, unless today's defaults refuse it.
        """
        named, asked_by = named_keys(request), dict[Kept, Settings | None]()

        def ask(saved: Settings, first: set[str]) -> Settings | None:
            kept = inherited(saved, first | named, request)
            if today and kept == inherited(today, first | named, request):
                return today
            if kept not in asked_by:
                asked_by[kept] = None
                with contextlib.suppress(UsageError):
                    asked_by[kept] = settings_for(request, saved, first)
            return asked_by[kept]

        def repeat(folder: str) -> Settings | None:
            saved, first = self.saved[folder]
            if today is not None and today.seed != saved.seed:
                return None
            asked = ask(saved, first)
            if asked is None or disagreements(saved, asked, request, first | named | {"seed"}):
                return None
            return continued(self.home / folder, saved, asked, request, first | named)

        if name is not None and name in self.saved and (settings := repeat(name)):
            return name, settings
        found = {
            folder: (settings, changed)
            for folder, (saved, _) in self.saved.items()
            if (settings := repeat(folder))
            and not (changed := differences(saved, settings).keys() - {"launch_folder"}) & {*swept}
        }
        # Of several that differ only in `steps` or the like, none is the one to extend.
        fitting = [f for f, (_, changed) in found.items() if len(found) == 1 or not changed]
        return (fitting[0], found[fitting[0]][0]) if fitting else None

    def settings_of_seed(
        self, request: Request, swept: Collection[str], today: Settings
    ) -> Settings | None:
        """A new seed of earlier runs gets the schedules and the capacity that those have kept."""
        named = named_keys(request)
        runs = sorted(self.saved.values(), key=lambda run: -run[0].steps)
        if all(inherited(x, (), request) == inherited(today, (), request) for x, _ in runs):
            return None
        for saved, first in runs:
            twin = saved.model_copy(update={"seed": today.seed})
            if saved.steps > today.steps or differences(twin, today).keys() & {*swept}:
                continue
            with contextlib.suppress(UsageError):
                asked = settings_for(request, twin, first)
                if not disagreements(twin, asked, request, first | named):
                    return asked
        return None


def check_places(request: Request) -> None:
    if request.places.get("resume") is not None:
        raise UsageError("to resume a sweep, repeat its command with the same out=")
    for key in SOURCES:
        if request.places.get(key) == "latest":
            raise UsageError(f"{key}=latest would change as the sweep runs: name the folder")


def check_home(home: Path) -> None:
    if home.is_file() or run_folder.is_run(home):
        raise run_folder.occupied(home)


def dry_run(runs: Iterable[Settings], load: bool, console: Console) -> None:
    """Build each kind of run once, so that a mistake shows now and kernels compile only once."""
    kinds = {settings.model_dump_json(exclude={"seed"}): settings for settings in runs}
    with console.announcing_compilation():
        for settings in kinds.values():
            with contextlib.closing(Run(settings, RAM_SHARE)) as run:
                warn_of_long_work(run, lambda line: console.say_once(line, line))
                if settings.load_agent is not None:
                    load_agent(run, settings.load_agent, lambda _: None)
                if load and settings.load_buffer is not None:
                    load_buffer(run, settings.load_buffer, 0, Console(quiet=True))


@writing()
def prepare(
    path: Path, settings: Settings, given: Collection[str] | None, console: Console
) -> bool:
    """Write a run's settings, so that its job only has to resume it. False if it is running."""
    path.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(UsageError), run_folder.claim(path):
        run_folder.write_settings(path, settings, given)
        return True
    console.say(f"  skipped   {path.name}: another process is training it")
    return False
