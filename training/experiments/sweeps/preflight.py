"""Before a sweep's jobs start: trying each kind of run, and giving each run its folder."""

import contextlib
from collections.abc import Collection, Iterable
from pathlib import Path

from ....common.errors import UsageError, writing
from ...advice.introduction import warn_of_long_work
from ...checkpoints import run_folder
from ...checkpoints.load_agent import load_agent
from ...checkpoints.load_buffer import load_buffer
from ...logs.console import Console
from ...run import Run
from ...settings.request import SOURCES, Request
from ...settings.schema import Settings


def check_places(request: Request) -> None:
    if request.places.get("resume") is not None:
        raise UsageError("to resume a sweep, repeat its command with the same out=")
    for key in SOURCES:
        if request.places.get(key) == "latest":
            raise UsageError(f"{key}=latest would change as the sweep runs: name the folder")


def check_home(home: Path) -> None:
    if home.is_file() or run_folder.is_run(home):
        raise run_folder.occupied(home)


def rehearse(runs: Iterable[Settings], load: bool, console: Console) -> None:
    """Build each kind of run once, so that a mistake shows now and kernels compile only once."""
    kinds = {settings.model_dump_json(exclude={"seed"}): settings for settings in runs}
    with console.announcing_compilation():
        for settings in kinds.values():
            with contextlib.closing(Run(settings)) as run:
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
