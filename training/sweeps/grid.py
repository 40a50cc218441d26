"""From a sweep's arguments to its runs: each one's settings, and the name of its folder."""

import itertools
import math
import re
from collections.abc import Sequence

import xxhash
from hydra.core.override_parser.types import Glob, Override, Transformer

from ...common.errors import UsageError
from ..config import catalog
from ..config.compose import compose
from ..config.overrides import as_path, parse
from ..config.plan import read_request
from ..config.settings import Settings, flatten, is_changeable

MAX_RUNS = 10_000
_MAX_NAME = 160


def expand(arguments: Sequence[str]) -> dict[str, Settings]:
    """Every combination of the arguments' values, by name. Two spellings of a run count once."""
    axes = [_alternatives(argument) for argument in arguments]
    if math.prod(map(len, axes)) > MAX_RUNS:
        raise UsageError(f"a sweep may have at most {MAX_RUNS:,} runs")
    swept = {_key(axis[0]) for axis in axes if len(axis) > 1}
    runs: dict[str, Settings] = {}
    for words in itertools.product(*axes):
        request = read_request(words)
        if request.resume is not None:
            raise UsageError("to resume a sweep, repeat its command with the same out=")
        if request.load_buffer == "latest":
            raise UsageError("load_buffer=latest would change as the sweep runs: name the folder")
        settings = compose(request.groups, request.overrides, request.buffer_path())
        preset = compose({**request.groups, "agent": settings.choices["agent"]}, [], None)
        named = [key for key in map(_key, words) if key in swept or not is_changeable(key)]
        name = _name(settings, preset, sorted(request.groups), named)
        if runs.setdefault(name, settings) != settings:
            raise UsageError(f"two different runs would both be called {name}: sweep them apart")
    return runs


def _alternatives(argument: str) -> list[str]:
    """`key=a,b` as `key=a` and `key=b`."""
    key, _, value = argument.partition("=")
    if key.lower() == "load_buffer":  # Paths are taken as typed.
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
        raise UsageError(f"{override.input_line} is no list of values. Write a,b,c or range(10)")
    values = override.sweep_iterator(Transformer.str)
    return [str(value) for value in itertools.islice(values, MAX_RUNS + 1)]


def _key(argument: str) -> str:
    return argument.partition("=")[0].lstrip("+~")


def _name(settings: Settings, preset: Settings, groups: list[str], keys: list[str]) -> str:
    """What was chosen, and which of `keys` differ from the preset, whatever else is in the sweep.

    So a sweep that is repeated with more seeds, memories or steps finds its runs again.
    """
    main = ("env", "agent", "memory")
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
