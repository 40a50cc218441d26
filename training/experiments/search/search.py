"""A search from its command to its winner: the trials, and then the best few on fresh seeds."""

import collections
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ....common.errors import RunError, UsageError, writing
from ...checkpoints import run_folder
from ...checkpoints.same_run import named_keys
from ...logs.command_line import command
from ...logs.console import Console
from ...plan import fill_in
from ...settings.overrides import as_path
from ...settings.request import OUT_KEYS, Request, key_of
from ...settings.schema import SearchSettings
from ...settings.seeds import Use, derive
from ...signals import Stop
from ..sweeps.grid import MAX_RUNS, alternatives, expand
from ..sweeps.job import Job
from ..sweeps.launcher import Launcher
from ..sweeps.pools import Pool
from ..sweeps.preflight import check_home, check_places, prepare, rehearse
from .outcomes import Outcome, read_outcome
from .ranking import BEST, RANKING, Entry, ranked, write_best, write_ranking
from .record import Record, begin, reopen
from .space import Point, corners, is_range, words_of
from .study import Pruner, propose

_FRESH = MAX_RUNS
"""Added to the seed for the finalists' runs. No trial gets that far."""


def search(words: Sequence[str], first: Request, options: SearchSettings, console: Console) -> int:
    """Returns the exit code. `first` has what all trials have in common."""
    launcher = Launcher(first.hydra, console)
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
                rehearse(kinds, not first.buffer_timeout, console)
            folder = _new_folder(folder)
            stack.enter_context(run_folder.claim(folder))
        again = command("train", "-m", *words, *([] if out else [f"out={folder}"]))
        template = Job(
            folder, again, [f"load_buffer_timeout={first.buffer_timeout}"], launcher.environment
        )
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
