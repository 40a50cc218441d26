"""From a sweep's arguments to its runs: each one's settings, and the name of its folder."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import xxhash
from hydra.core.override_parser.types import Glob, Override, Transformer

from ....common.errors import UsageError
from ...checkpoints import run_folder
from ...checkpoints.same_run import named_keys
from ...plan import fill_in, settings_for
from ...replay.hindsight import is_goal_environment
from ...settings import catalog
from ...settings.compose import compose
from ...settings.overrides import as_path, is_hydras, parse
from ...settings.request import LITERAL, OUT_KEYS, SOURCES, Request, key_of, read_request
from ...settings.schema import Settings, flatten, is_changeable
from .earlier_runs import EarlierRuns
from .preflight import check_home, check_places

MAX_RUNS = 10_000
_MAX_NAME = 160


class Member(NamedTuple):
    """One run of a sweep."""

    home: Path | None
    """Its `out=`, which holds its folder."""
    name: str
    settings: Settings
    given: Collection[str] | None
    """The keys that the user named, or None if its folder is there already."""


def first_request(arguments: Sequence[str]) -> Request:
    """That of the first run, for what all have in common."""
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
        member = _place(request, request.keys() if "config" in varied else varied, earlier)
        if globbed and member.settings.memory.hindsight is not None:
            envs = [*member.settings.environments().values()]
            if repr(envs) not in has_goals:
                has_goals[repr(envs)] = all(map(is_goal_environment, envs))
            if not has_goals[repr(envs)]:
                continue
        path = str(Path(member.home or "", member.name))
        if runs.setdefault(path, member).settings != member.settings:
            raise UsageError(f"two different runs would both be called {path}: sweep them apart")
    if not runs:
        raise UsageError("memory=glob(...) finds only memories that need a goal environment")
    return runs


def _place(request: Request, swept: set[str], earlier: Callable[[Path], EarlierRuns]) -> Member:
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
    names = (name if n == 1 else f"{name}_{n}" for n in itertools.count(1))
    name = next(free for free in names if free not in earlier(home).saved)
    if run_folder.is_run(home / name):
        run_folder.read_settings(home / name)  # Raises, and says what is wrong with them.
    run_folder.check_unused(home / name)
    return Member(home, name, settings, named_keys(request))


def alternatives(argument: str) -> list[str]:
    """`key=a,b` as `key=a` and `key=b`."""
    key, _, value = argument.partition("=")
    if is_hydras(key) or key.lstrip("+").lower() in (*OUT_KEYS, "load_buffer_timeout"):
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
    """What was chosen, and which of the named keys differ from the preset."""
    main, groups = ("env", "agent", "memory"), sorted(request.groups)
    preset = compose(
        {**request.groups, "agent": settings.choices["agent"]}, [], None, request.whole
    )
    keys = [key for key in request.keys() if key in swept or not is_changeable(key)]  # noqa: SIM118
    usual, chosen = dict(flatten(preset.model_dump())), dict(flatten(settings.model_dump()))
    words = [settings.choices[group] for group in main]
    words += [f"{g.rpartition('/')[2]}={settings.choices[g]}" for g in groups if g not in main]
    words += [
        f"{key}={chosen.get(key)}"
        for key in sorted({*usual, *chosen} - {"seed"})
        if usual.get(key, {}) != chosen.get(key, {})
        and any(f"{key}.".startswith(f"{typed}.") for typed in keys)
    ]
    name = re.sub(r"\[(\d+(?:, \d+)*)\]", lambda m: m[1].replace(", ", "x"), "_".join(words))
    safe = re.sub(r"[^\w.=-]+", "-", name, flags=re.ASCII)
    if safe != name or len(safe) > _MAX_NAME:
        safe = f"{safe[:_MAX_NAME]}_{xxhash.xxh32_hexdigest(name.encode(errors='replace'))}"
    return f"{safe}_seed{settings.seed}"
