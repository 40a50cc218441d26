"""The sweep command: check every run, give each a folder, and launch those that are unfinished."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...common.errors import RunError, UsageError, writing
from ..commands.spelling import command
from ..config.plan import fill_in_time
from ..config.request import OUT_KEYS, key_of
from ..config.settings import Settings
from ..monitor.console import Console
from ..monitor.signals import Stop
from ..monitor.waiting import warn_of_ages
from ..replay.loading import load_buffer
from ..run import Run
from ..saving import run_folder
from ..saving.loading_agent import load_agent
from .grid import Member, expand, first_request
from .job import Job
from .launcher import Launcher


def sweep(words: Sequence[str]) -> int:
    """Returns the exit code: 0, or 128 plus the number of the signal that stopped the sweep."""
    console, first = Console(), first_request(words)
    if (out := first.places.get("out")) and "${now:" in out:  # Once, for every run and repeat.
        words = [*(x for x in words if key_of(x) not in OUT_KEYS), f"out={fill_in_time(out)}"]
    options = [f"load_buffer_timeout={first.buffer_timeout}"]
    launcher, members = Launcher(first.hydra, console), expand(words).values()
    homes = {member.home for member in members}
    if None in homes and len(homes) > 1:
        raise UsageError("only some of the sweep's files have out: give it on the command line")
    if not launcher.on_cluster:  # Its nodes may have the GPU or the RAM that this machine lacks.
        with console.announcing_compilation():
            to_do = (m for m in members if not (m.home and _is_finished(m.home / m.name, m)))
            _rehearse((member.settings for member in to_do), not first.buffer_timeout, console)

    folder = _common_folder([home for home in homes if home is not None])
    runs = {os.path.relpath((m.home or folder) / m.name, folder): m for m in members}
    again = command("train", "-m", *words, *([f"out={folder}"] if None in homes else []))
    waiting = _unfinished(folder, runs)
    console.say(f"{len(runs):,} runs in {folder}, of which {len(waiting):,} are still to finish.")
    ready = [name for name in waiting if _prepare(folder / name, runs[name], console)]
    if launcher.on_cluster:
        console.say("Waiting for the jobs. They go on if you stop this command.")
    with launcher.open(folder, stop := Stop()) as pool:
        pool.submit([Job(folder / name, again, options, launcher.environment) for name in ready])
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


def _common_folder(homes: list[Path]) -> Path:
    """There are several where `out` has a ${key}, and none where a new folder is wanted."""
    if len(homes) > 1:
        return Path(os.path.commonpath([home.absolute() for home in homes]))
    return homes[0] if homes else run_folder.make_folder("sweep")


def _is_finished(path: Path, member: Member) -> bool:
    return run_folder.is_finished(path, member.settings)


def _unfinished(folder: Path, runs: dict[str, Member]) -> list[str]:
    return [name for name, member in runs.items() if not _is_finished(folder / name, member)]


def _rehearse(runs: Iterable[Settings], load: bool, console: Console) -> None:
    """Build each kind of run once, so that a mistake shows now and kernels compile only once."""
    kinds = {settings.model_dump_json(exclude={"seed"}): settings for settings in runs}
    for settings in kinds.values():
        with contextlib.closing(Run(settings)) as run:
            warn_of_ages(run, lambda line: console.say_once(line, line))
            if settings.load_agent is not None:
                load_agent(run, settings.load_agent, lambda _: None)
            if load and settings.load_buffer is not None:
                load_buffer(run, settings.load_buffer, 0, Console(quiet=True))


@writing()
def _prepare(path: Path, member: Member, console: Console) -> bool:
    """Write a run's settings, so that its job only has to resume it. False if it is running."""
    path.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(UsageError), run_folder.claim(path):
        run_folder.write_settings(path, member.settings, member.given)
        return True
    console.say(f"  skipped   {path.name}: another process is training it")
    return False
