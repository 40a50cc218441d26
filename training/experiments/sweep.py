"""The sweep command: check every run, give each a folder, and launch those that are unfinished."""

import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path

from ...common.errors import RunError, UsageError
from ..checkpoints import run_folder
from ..logs.command_line import command
from ..logs.console import Console
from ..optional_packages import not_installed
from ..plan import fill_in_time
from ..settings.files import load_config
from ..settings.overrides import OUT_KEYS, apply, key_of
from ..settings.request import Request
from ..settings.schema import SearchSettings, check
from ..signals import Stop
from .grid import Member, dry_run, expand, first_request, prepare
from .launchers import Job, Launcher


def sweep(words: Sequence[str]) -> int:
    """Returns the exit code: 0, or 128 plus the number of the signal that stopped the sweep."""
    console, first = Console(), first_request(words)
    if (out := first.places.get("out")) and "${now:" in out:  # Once, for every run and repeat.
        words = [*(x for x in words if key_of(x) not in OUT_KEYS), f"out={fill_in_time(out)}"]
        first = first_request(words)
    if first.search:
        return _search(words, first, console)
    timeout = first.options.load_buffer_timeout
    launcher, members = Launcher(first.hydra), expand(words).values()
    homes = {member.home for member in members}
    if None in homes and len(homes) > 1:
        raise UsageError("only some of the sweep's files have out: give it on the command line")
    if not launcher.on_cluster:  # Its nodes may have the GPU or the RAM that this machine lacks.
        to_do = (m for m in members if not (m.home and _is_finished(m.home / m.name, m)))
        dry_run((member.settings for member in to_do), not timeout, console)

    folder = _common_folder([home for home in homes if home is not None])
    runs = {os.path.relpath((m.home or folder) / m.name, folder): m for m in members}
    again = command("train", "-m", *words, *([f"out={folder}"] if None in homes else []))
    waiting = _unfinished(folder, runs)
    console.say(f"{len(runs):,} runs in {folder}, of which {len(waiting):,} are still to finish.")
    for name in runs.keys() - waiting:
        run_folder.relabel(folder / name, runs[name].settings.label)
    ready = [
        name
        for name in waiting
        if prepare(folder / name, runs[name].settings, runs[name].given, console)
    ]
    if launcher.on_cluster:
        console.say("Waiting for the jobs. They go on if you stop this command.")
    with launcher.open(folder, stop := Stop()) as pool:
        pool.submit([Job(folder / name, again, timeout, launcher.environment) for name in ready])
        while pool.wait():
            pass

    left = len(_unfinished(folder, runs))
    console.say(f"  compare   {command('evaluate', f'run={folder}')}")
    console.say(f"  view      {command('tensorboard', '--logdir', str(folder))}")
    if left:
        console.say(f"  go on     {again}")
        if stop.signal is None:
            raise RunError(f"{left:,} of the {len(runs):,} runs did not finish")
        return 128 + stop.signal
    return 0


def _search(words: Sequence[str], first: Request, console: Console) -> int:
    apply(config := load_config("search"), first.search)
    if isinstance(config["search"], dict) and config["search"].get("trials") is None:
        raise UsageError("a search needs the number of its trials: add search.trials=40")
    options = check(SearchSettings, config["search"], "search.")
    if not importlib.util.find_spec("optuna"):
        raise not_installed("optuna", "search")
    from .search import search

    return search(words, first, options, console)


def _common_folder(homes: list[Path]) -> Path:
    """The sweep's folder. An `out` with a ${key} gives several homes, and no `out` gives none."""
    if len(homes) > 1:
        return Path(os.path.commonpath([home.absolute() for home in homes]))
    return homes[0] if homes else run_folder.make_folder("sweep")


def _is_finished(path: Path, member: Member) -> bool:
    return run_folder.is_finished(path, member.settings)


def _unfinished(folder: Path, runs: dict[str, Member]) -> list[str]:
    return [name for name, x in runs.items() if not _is_finished(folder / name, x)]
