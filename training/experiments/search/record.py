"""What a search is about and what it has tried, kept in its folder for a repeated command."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ....common.disk import reading, write_file
from ....common.errors import UsageError, writing
from ...checkpoints.run_folder import SEARCH
from ...checkpoints.same_run import disagreements, inherited_groups, named_keys
from ...plan import settings_for
from ...settings.overrides import Change
from ...settings.request import Request, key_of, read_request
from ...settings.schema import Settings, check_settings, differences, fixed_differences
from ...settings.upgrade import upgrade
from .space import (
    Point,
    Space,
    default_ranges,
    first_point,
    read_space,
    with_whole_numbers,
    words_of,
)

_EVALUATIONS = 6
"""A trial has at least this many, unless the user says otherwise, so that it can be pruned."""


@dataclass
class Record:
    fixed: Sequence[str]
    """The command's words that are no range."""
    ranges: Sequence[str]
    base: Settings
    """The settings of the space's first point."""
    points: list[Point] = dataclasses.field(default_factory=list)
    """Each trial's values."""
    is_outdated: bool = False
    """Whether defaults have changed since the search began. Its trials keep the old ones."""

    @functools.cached_property
    def space(self) -> Space:
        return with_whole_numbers(read_space(self.ranges), lambda point: self.settings(point, 0))

    def request(self, point: Point) -> Request:
        return _request(self.fixed, point)

    def settings(self, point: Point, seed: int) -> Settings:
        request = self.request(point)
        request.changes += [
            Change(("seed",), seed),
            Change(("eval", "every"), self.base.eval.every),
        ]
        if self.is_outdated:
            request.whole = self.base.model_dump()
        return settings_for(request)

    @writing()
    def save(self, folder: Path) -> None:
        saved = {
            "ranges": list(self.ranges),
            "trials": self.points,
            "given": sorted(named_keys(self.request(first_point(self.space)))),
            "settings": self.base.model_dump(),
        }
        write_file(folder / SEARCH, yaml.safe_dump(saved, sort_keys=False).encode())


def begin(fixed: Sequence[str], ranges: Sequence[str]) -> Record:
    if not ranges:
        request = _request(fixed, {})
        if not (ranges := default_ranges(settings_for(request), request.keys())):
            raise UsageError("every usual key is fixed. Give a range, such as n_step=1,3,5")
    request = _request(fixed, first_point(read_space(ranges)))
    base = settings_for(request)
    if not base.eval.episodes:
        raise UsageError("a search needs scores, but eval.episodes is 0")
    if "eval.every" not in request.keys():  # noqa: SIM118
        every = max(1, min(base.eval.every or base.steps, base.steps // _EVALUATIONS))
        base = base.model_copy(update={"eval": base.eval.model_copy(update={"every": every})})
    return Record(fixed, ranges, base)


def reopen(folder: Path, fixed: Sequence[str], ranges: Sequence[str]) -> Record:
    """The search in `folder`, if this command repeats the one that began it."""
    with reading(folder / SEARCH):
        try:
            saved: Any = yaml.safe_load((folder / SEARCH).read_bytes())
        except yaml.YAMLError as error:
            raise ValueError(" ".join(str(error).split())) from error
        base, first = check_settings(upgrade(saved["settings"])), set(saved["given"])
        record = Record(fixed, list(saved["ranges"]), base, [*map(dict, saved["trials"])])
    space = read_space(record.ranges)
    request = _request(fixed, first_point(space))
    varied = {key_of(word) for word in record.ranges}
    changed = [f"whether {key} varies" for key in varied & {key_of(word) for word in fixed}]
    if ranges and read_space(ranges) != space:
        changed.append(f"its ranges, which are {' '.join(record.ranges)}")
    if not changed:
        asked = settings_for(request, inherited_groups(base, first))
        keys = first | named_keys(request)
        changed = disagreements(base, asked, request, keys)
        scoring = (key for key in keys if key == "steps" or key.startswith("eval."))
        changed += filter(None, map(differences(base, asked).get, scoring))
    if changed:
        raise UsageError(
            f"the search in {folder} cannot change {', '.join(changed)}, or its trials could not "
            "be compared. Choose a new out="
        )
    today = begin(fixed, record.ranges).base
    record.is_outdated = bool(fixed_differences(base, today)) or base.steps != today.steps
    return record


def _request(fixed: Sequence[str], point: Point) -> Request:
    return read_request([*fixed, *words_of(point)], sweeping=True)
