"""The sweep command: check every run, give each a folder, and launch those that are unfinished."""

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...common.errors import RunError, UsageError, writing
from ..commands.spelling import command
from ..config.overrides import as_path, split
from ..config.plan import check_same_run, read_request
from ..config.settings import Settings, fixed_differences
from ..monitor.console import Console
from ..replay.loading import load_buffer
from ..run import Run
from ..saving import run_folder
from .grid import expand
from .launcher import Launcher

FLAGS = ("-m", "--multirun")


def sweep(arguments: Sequence[str]) -> int:
    """Returns the exit code: 0, or 128 plus the number of the signal that stopped the sweep."""
    console, words = Console(), [word for word in arguments if word not in FLAGS]
    given, words = split(words, ("out", "load_buffer_timeout"))
    out = as_path(given.pop("out")) if "out" in given else None
    options = [f"{key}={value}" for key, value in given.items()]
    waits = read_request(options).buffer_timeout > 0
    launcher = Launcher([word for word in words if _is_hydras(word)])
    runs = expand([word for word in words if not _is_hydras(word)])
    if out is not None:
        _check_folder(out, runs)
    if not launcher.on_cluster:  # Its nodes may have the GPU or the RAM that this machine lacks.
        with console.announcing_compilation():
            _rehearse((runs[name] for name in (_unfinished(out, runs) if out else runs)), not waits)

    folder = out or run_folder.make_folder("sweep")
    again = command("train", *arguments, *([] if out else [f"out={folder}"]))
    waiting = _unfinished(folder, runs)
    console.say(f"{len(runs):,} runs in {folder}, of which {len(waiting):,} are still to finish.")
    ready = [name for name in waiting if _prepare(folder / name, runs[name], console)]
    if launcher.on_cluster:
        console.say("Waiting for the jobs. They go on if you stop this command.")
    stop = launcher.launch(folder, ready, again, options) if ready else None

    left = len(_unfinished(folder, runs))
    console.say(f"  compare   {command('evaluate', f'run={folder}')}")
    console.say(f"  view      {command('tensorboard', '--logdir', str(folder))}")
    if left:
        console.say(f"  go on     {again}")
        if stop is None or stop.signal is None:
            raise RunError(f"{left:,} of the {len(runs):,} runs did not finish")
        return 128 + stop.signal
    return 0


def _is_hydras(word: str) -> bool:
    return word.lstrip("+~").startswith(("hydra/", "hydra."))


def _unfinished(folder: Path, runs: dict[str, Settings]) -> list[str]:
    return [name for name in runs if run_folder.finished_steps(folder / name) < runs[name].steps]


def _check_folder(out: Path, runs: dict[str, Settings]) -> None:
    if out.is_file() or run_folder.is_run(out):
        raise UsageError(f"out={out} already holds something else. Choose a new folder")
    for name, settings in runs.items():
        if run_folder.is_run(path := out / name):
            check_same_run(path, fixed_differences(run_folder.read_settings(path), settings))
        else:
            run_folder.check_unused(path)


def _rehearse(runs: Iterable[Settings], load: bool) -> None:
    """Build each kind of run once, so that a mistake shows now and kernels compile only once."""
    kinds = {settings.model_dump_json(exclude={"seed"}): settings for settings in runs}
    for settings in kinds.values():
        with contextlib.closing(Run(settings)) as run:
            if load and settings.load_buffer is not None:
                load_buffer(run, settings.load_buffer, 0, Console(quiet=True))


@writing()
def _prepare(path: Path, settings: Settings, console: Console) -> bool:
    """Write a run's settings, so that its job only has to resume it. False if it is running."""
    path.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(UsageError), run_folder.claim(path):
        run_folder.write_settings(path, settings)
        return True
    console.say(f"  skipped   {path.name}: another process is training it")
    return False
