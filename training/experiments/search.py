"""A search from its command to its winner: the trials, and then the best few on fresh seeds."""

import collections
import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from ...common.disk import reading, write_file
from ...common.errors import RunError, UsageError, writing
from ..checkpoints import run_folder
from ..checkpoints.run_folder import SEARCH
from ..logs.command_line import command
from ..logs.console import Console
from ..plan import continued, disagreements, fill_in, named_keys, settings_for
from ..settings.differences import differences, fixed_differences
from ..settings.overrides import OUT_KEYS, Change, as_path, key_of
from ..settings.request import Request, read_request
from ..settings.schema import SearchSettings, Settings, check
from ..settings.seeds import Use, derive
from ..settings.upgrade import upgrade
from ..signals import Stop
from .grid import MAX_RUNS, alternatives, check_home, check_places, dry_run, expand, prepare
from .launchers import Job, Launcher, Pool
from .ranking import (
    BEST,
    RANKING,
    Entry,
    Outcome,
    Point,
    ranked,
    read_outcome,
    words_of,
    write_best,
    write_ranking,
)
from .search_space import (
    DEFAULT_RANGES,
    Pruner,
    Space,
    corners,
    default_ranges,
    first_point,
    is_range,
    propose,
    read_space,
    with_whole_numbers,
)

_FRESH = MAX_RUNS
"""Added to the seed for the finalists' runs. No trial gets that far."""
_EVALUATIONS = 6
"""A trial has at least this many, unless the user says otherwise, so that it can be pruned."""


@dataclass
class Record:
    """A search's settings, ranges and trials, kept in its folder for a repeated command."""

    fixed: Sequence[str]
    """The command's words that are no range."""
    ranges: Sequence[str]
    base: Settings
    """The settings of the space's first point."""
    points: list[Point] = field(default_factory=list)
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
            request.saved = self.base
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
        if not (ranges := default_ranges(settings_for(request), request.named())):
            raise UsageError("every usual key is fixed. Give a range, such as n_step=1,3,5")
    request = _request(fixed, first_point(read_space(ranges)))
    base = settings_for(request)
    if base.offline:
        raise UsageError("a search chooses by scores, which offline=true never does. Use a sweep")
    if not base.eval.episodes:
        raise UsageError("a search needs scores, but eval.episodes is 0")
    if "eval.every" not in request.named():
        every = max(1, min(base.eval.period or base.steps, base.steps // _EVALUATIONS))
        base = base.model_copy(update={"eval": base.eval.model_copy(update={"every": every})})
    return Record(fixed, ranges, base)


def reopen(folder: Path, fixed: Sequence[str], ranges: Sequence[str]) -> Record:
    """The search in `folder`, if this command repeats the one that began it."""
    with reading(folder / SEARCH):
        try:
            saved: Any = yaml.safe_load((folder / SEARCH).read_bytes())
        except yaml.YAMLError as error:
            raise ValueError(" ".join(str(error).split())) from error
        base, first = check(Settings, upgrade(saved["settings"])), set(saved["given"])
        record = Record(fixed, list(saved["ranges"]), base, [*map(dict, saved["trials"])])
        space = read_space(record.ranges)
        for point in record.points:  # So that the file can try only what the command allows.
            for key, value in point.items():
                space[key].to_internal_repr(value)
    if not ranges and not space.keys() <= DEFAULT_RANGES.keys():
        ranges = begin(fixed, ranges).ranges
    varied = {key_of(word) for word in record.ranges}
    changed = [f"whether {key} varies" for key in varied & {key_of(word) for word in fixed}]
    if ranges and read_space(ranges) != space:
        changed.append(f"its ranges, which are {' '.join(record.ranges)}")
    if not changed:
        request = _request(fixed, first_point(space))
        asked = settings_for(request, base, first)
        keys = first | named_keys(request)
        changed = disagreements(base, asked, request, keys)
        scoring = (key for key in keys if key == "steps" or key.startswith("eval."))
        changed += filter(None, map(differences(base, asked).get, scoring))
    if changed:
        raise UsageError(
            f"the search in {folder} cannot change {', '.join(changed)}, or its trials could not "
            "be compared. Choose a new out="
        )
    record.base = base = continued(folder, base, asked, request, ())
    today = begin(fixed, record.ranges).base
    record.is_outdated = bool(fixed_differences(base, today)) or base.steps != today.steps
    return record


def _request(fixed: Sequence[str], point: Point) -> Request:
    return read_request([*fixed, *words_of(point)], sweeping=True)


def search(words: Sequence[str], first: Request, options: SearchSettings, console: Console) -> int:
    """Returns the exit code. `first` has what all trials have in common."""
    launcher = Launcher(first.hydra)
    timeout = first.options.load_buffer_timeout
    ranges = [word for word in words if is_range(word)]
    fixed = [alternatives(word)[0] for word in words if word not in ranges]
    ranges = [_without_unfit_memories(word, fixed) for word in ranges]
    out = first.places.get("out")
    folder = None if out is None else as_path(out)
    if out is not None and "${" in out:
        folder = fill_in(out, begin(fixed, ranges).base)
    if folder is not None:
        check_home(folder)
    with contextlib.ExitStack() as stack:
        if folder is not None and (folder / run_folder.SEARCH).exists():
            stack.enter_context(run_folder.claim(folder))
            record = reopen(folder, fixed, ranges)
        else:
            record = begin(fixed, ranges)
            for point in corners(record.space):
                check_places(record.request(point))
            kinds = [record.settings(point, record.base.seed) for point in corners(record.space)]
            if not launcher.on_cluster:
                dry_run(kinds, not timeout, console)
            folder = _new_folder(folder)
            stack.enter_context(run_folder.claim(folder))
        again = command("train", "-m", *words, *([] if out else [f"out={folder}"]))
        template = Job(folder, again, timeout, launcher.environment)
        console.say(f"A search of {options.trials:,} trials in {folder}, over:")
        for word in record.ranges:
            console.say(f"  {word}")
        if launcher.on_cluster:
            console.say("Leave this command running: it submits each trial when another has ended.")
        pool = stack.enter_context(launcher.open(folder, stop := Stop()))
        entries = _Search(record, options, template, pool, stop, console).run()
    if entries is None:
        console.say(f"  go on     {again}")
        if stop.signal is None:
            raise RunError("some of the search's runs did not finish")
        return 128 + stop.signal
    _conclude(folder, record, entries, console)
    return 0


@dataclass
class _Search:
    record: Record
    options: SearchSettings
    template: Job
    pool: Pool
    stop: Stop
    console: Console
    outcomes: dict[Path, Outcome] = field(default_factory=dict)
    running: int = 0

    def run(self) -> list[Entry] | None:
        """Every trial, ranked. None if some run is still to finish."""
        self._run_trials()
        entries = ranked(self._entries())
        if self._is_cut_short():
            return None
        finalists: list[Entry] = []
        for entry in entries:
            is_new = all(entry.point != other.point for other in finalists)
            if entry.outcome.state == "finished" and is_new:
                finalists.append(entry)
        del finalists[self.options.finalists :]
        seeds = [self.record.base.seed + _FRESH + i for i in range(self.options.seeds)]
        if finalists:
            numbers = ", ".join(str(entry.number) for entry in finalists)
            self.console.say(f"The best trials ({numbers}), each on {len(seeds)} fresh seeds:")
        for entry in finalists:
            for seed in seeds:
                self._start(self._rerun(entry, seed), entry.point, seed, prune=False)
        while self._wait():
            pass
        for entry in finalists:
            entry.reruns = [self.outcomes[self._rerun(entry, seed)] for seed in seeds]
        return None if self._is_cut_short() else ranked(entries)

    def _run_trials(self) -> None:
        record, options, points = self.record, self.options, self.record.points
        # With all trials at once, none could learn from another.
        width = min(self.pool.width, options.parallel or max(2, options.trials // 4))
        for number in range(len(points)):
            self._start_trial(number)
        while True:
            while self.running < width and len(points) < options.trials and not self.stop.signal:
                past = [(entry.point, entry.outcome) for entry in self._entries()]
                seed = derive(record.base.seed, Use.SEARCH, len(points))
                points.append(propose(record.space, past, seed))
                record.save(self.template.folder)
                self._start_trial(len(points) - 1)
            if not self._wait():
                return

    def _start_trial(self, number: int) -> None:
        """Trials share a seed, and so their evaluations' episodes. A repeat gets the next one."""
        point = self.record.points[number]
        seed = self.record.base.seed + self.record.points[:number].count(point)
        self._start(self._trial(number), point, seed, self.options.prune)

    def _start(self, folder: Path, point: Point, seed: int, prune: bool) -> None:
        """Unless it has ended for good. A failure that was no divergence may have been fixed."""
        self.outcomes[folder] = read_outcome(folder, self.record.base.eval.stop_at)
        if self.outcomes[folder].state not in ("unfinished", "failed"):
            return
        job = replace(self.template, folder=folder, label=" ".join(words_of(point)))
        try:
            settings = self.record.settings(point, seed)
        except UsageError as error:  # Values that are refused only together.
            job.fail(str(error))
            self.outcomes[folder] = Outcome("failed", reason=str(error))
            return
        self.outcomes[folder] = Outcome("unfinished")
        if prepare(folder, settings, named_keys(self.record.request(point)), self.console):
            (folder / run_folder.FAILURE).unlink(missing_ok=True)
            pruner = Pruner(folder.parent, settings.steps) if prune else None
            self.pool.submit([replace(job, callback=pruner)])
            self.running += 1

    def _wait(self) -> bool:
        ended = self.pool.wait()
        for job in ended:
            self.outcomes[job.folder] = read_outcome(job.folder, self.record.base.eval.stop_at)
        self.running -= len(ended)
        return bool(ended)

    def _entries(self) -> list[Entry]:
        points = enumerate(self.record.points)
        return [Entry(n, point, self.outcomes[self._trial(n)]) for n, point in points]

    def _is_cut_short(self) -> bool:
        unfinished = any(outcome.state == "unfinished" for outcome in self.outcomes.values())
        return unfinished or self.stop.signal is not None

    def _trial(self, number: int) -> Path:
        return self.template.folder / "trials" / f"trial{number:03d}"

    def _rerun(self, entry: Entry, seed: int) -> Path:
        return self.template.folder / run_folder.FINALISTS / f"trial{entry.number:03d}_seed{seed}"


def _without_unfit_memories(word: str, fixed: Sequence[str]) -> str:
    if key_of(word) != "choices.memory" or "glob(" not in word:
        return word
    runs = expand([*(other for other in fixed if key_of(other) not in OUT_KEYS), word]).values()
    return f"memory={','.join(run.settings.choices['memory'] for run in runs)}"


@writing()
def _new_folder(folder: Path | None) -> Path:
    if folder is None:
        return run_folder.make_folder("search")
    if any((folder / name).exists() for name in ("trials", run_folder.FINALISTS, BEST, RANKING)):
        raise run_folder.occupied(folder)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _conclude(folder: Path, record: Record, entries: list[Entry], console: Console) -> None:
    write_ranking(folder, entries, console)
    states = collections.Counter(entry.outcome.state for entry in entries)
    counts = ", ".join(f"{count} {state}" for state, count in states.items())
    console.say(f"\nOf {len(entries):,} trials, {counts}. All are in {folder / RANKING}")
    if not (winner := entries[0]).fresh_scores:
        reason = (winner.reruns or [winner.outcome])[0].reason
        raise RunError(f"the search has no winner. Trial {winner.number}: {reason}")
    write_best(folder, winner, record.settings(winner.point, record.base.seed))
    console.say(f"The winner is trial {winner.number}: {' '.join(words_of(winner.point))}")
    lowest = min(winner.fresh_scores)
    if close := [str(x.number) for x in entries[1:] if any(y >= lowest for y in x.fresh_scores)]:
        console.say(
            f"Its scores overlap with those of trial {' and '.join(close)}. To be surer, repeat "
            f"the command with out={folder} and more search.seeds."
        )
    console.say(f"  train     {command('train', f'config={folder / BEST}')}")
    console.say(f"  compare   {command('evaluate', f'run={folder / run_folder.FINALISTS}')}")
    console.say(f"  view      {command('tensorboard', '--logdir', str(folder))}")
