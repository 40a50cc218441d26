"""A run's folder: finding it, claiming it, and the small files in it."""

import contextlib
import errno
import itertools
import json
import os
import re
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import filelock

from ...common.checkpoints import list_checkpoints
from ...common.disk import PARTIAL, reading, write_file
from ...common.errors import UsageError, suggest, writing
from ...common.state import MANIFEST, load_state
from ..settings.code_version import code_version
from ..settings.combinations import check_settings
from ..settings.files import read_yaml, settings_text, take_checksum
from ..settings.overrides import as_path
from ..settings.schema import Settings, check, flatten
from ..settings.trust import admit, named_modules, remember
from ..settings.upgrade import keys_given_in_0_1, read_as_in_0_2, upgrade

OUTPUTS = Path("outputs")
CONFIG, LOG, SUMMARY, LOCK = "config.yaml", "train.log", "summary.json", ".lock"
FAILURE, GIVEN, LAUNCHER = "failure.txt", "given.txt", ".launcher"
CODE, DIVERGED, LEASE = "code.txt", "diverged", ".lease"
_LEASE_SECONDS = 60
SEARCH, FINALISTS = "trials.yaml", "finalists"


def find_run(key: str, name: str) -> Path:
    """The run folder or checkpoint that `key=name` means."""
    if name == "latest":
        if not (runs := _runs_in_outputs()):
            raise UsageError(f"{key}=latest: there is no run in {OUTPUTS}/ yet")
        return max(runs, key=lambda run: (run / LOG).stat().st_mtime_ns)
    path = as_path(name)
    if not (is_run(path) or is_checkpoint(path)):
        if key == "resume" and (path / LAUNCHER).is_dir():
            raise UsageError(f"{name} is a sweep: to resume it, repeat its command with out={name}")
        problem = "is not a run folder or a checkpoint" if path.exists() else "does not exist"
        known = {str(folder) for run in _runs_in_outputs() for folder in (run, run.parent)}
        raise UsageError(f"{key}={name} {problem}.{suggest(name, known)}")
    return path


def _runs_in_outputs() -> list[Path]:
    return sorted(path.parent for path in OUTPUTS.glob(f"**/{LOG}")) if OUTPUTS.is_dir() else []


@writing()
def is_run(path: Path) -> bool:
    return (path / CONFIG).is_file()


def is_checkpoint(path: Path) -> bool:
    return (path / MANIFEST).is_file() and any(path.glob("*.safetensors"))


@writing()
def check_unused(folder: Path) -> None:
    ours = (LOCK, LEASE, GIVEN, GIVEN + PARTIAL, CONFIG + PARTIAL)
    if folder.is_file() or any(path.name not in ours for path in folder.glob("*")):
        raise occupied(folder)


def occupied(folder: Path) -> UsageError:
    return UsageError(f"out={folder} already holds something else. Choose a new folder")


def check_never_saved(folder: Path) -> None:
    """Starting again drops the curves, which is right only if the run had not got anywhere."""
    if (folder / SUMMARY).exists() or any(folder.glob("checkpoints/damaged*")):
        raise UsageError(f"the checkpoints of {folder} are gone, so it cannot be resumed")


@writing()
def make_folder(*words: str) -> Path:
    """A new folder under `outputs/`, named so that runs sort by time."""
    name = re.sub(r"[^\w-]", "-", "_".join([time.strftime("%Y-%m-%d_%H-%M-%S"), *words]))
    OUTPUTS.mkdir(exist_ok=True)
    for attempt in itertools.count(1):
        folder = OUTPUTS / (name if attempt == 1 else f"{name}_{attempt}")
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def writable(folder: Path, say: Callable[[str], object]) -> Path:
    """Where a report's files go: `folder`, or a new one under `outputs/` if that is read-only."""
    if os.access(folder, os.W_OK):
        return folder
    say(f"{folder} is read-only, so the report's files go elsewhere.")
    return make_folder("report", folder.resolve().name[:100])


@contextlib.contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Be the folder's only writer. The system frees the lock when its process ends, however."""
    with writing():
        try:
            held = _lock(folder)
        except filelock.Timeout as error:
            raise UsageError(f"another process is training in {folder}") from error
    with held:
        yield


def _lock(folder: Path) -> contextlib.AbstractContextManager[Any]:
    """Some clusters' disks have no `flock`. There the lock is a lease, which a dead run loses."""
    try:
        return filelock.FileLock(folder / LOCK, fallback_to_soft=False).acquire(timeout=0)
    except OSError as error:
        if error.errno != errno.ENOSYS:
            raise
    lease = filelock.SoftFileLease(folder / LEASE, lease_duration=_LEASE_SECONDS)
    return lease.acquire(timeout=1.25 * _LEASE_SECONDS)


def read_settings(path: Path) -> Settings:
    """The settings of a run folder or a checkpoint, as data: nothing that they name is imported."""
    if not is_run(path):
        with reading(path / MANIFEST):
            return check(Settings, upgrade(load_state(path, "checkpoint")["settings"]))
    advice = "Fix it, or name one of the run's checkpoints, which have their own settings"
    try:
        saved = read_yaml(path / CONFIG)
    except UsageError as error:  # It names the file.
        raise UsageError(f"{error}. {advice}") from error
    try:
        if not take_checksum(saved):
            saved = upgrade(read_as_in_0_2(path / CONFIG))
        return check(Settings, saved)
    except UsageError as error:
        raise UsageError(f"{path / CONFIG}: {error}. {advice}") from error


def runnable_settings(path: Path, trust: bool, keys: tuple[str, ...] = ("",)) -> Settings:
    """The settings of a run or a checkpoint, for a command that runs the code under `keys`."""
    run = path.resolve().parents[1] if path.resolve().parent.name == "checkpoints" else path
    return check_settings(admit(read_settings(path), run, trust, keys))


def write_settings(folder: Path, settings: Settings, given: Collection[str] | None) -> None:
    """`given` has the keys that a new run's user named. It is None for a run that goes on."""
    remember(settings)
    if given is not None:
        write_file(folder / GIVEN, "".join(f"{key}\n" for key in sorted(given)).encode())
    write_file(folder / CONFIG, settings_text(settings).encode())


@writing()
def relabel(folder: Path, label: str | None) -> None:
    """The label is the one setting that matters after a run has finished."""
    if (saved := read_settings(folder)).label != label:
        write_file(
            folder / CONFIG, settings_text(saved.model_copy(update={"label": label})).encode()
        )


def note_code(folder: Path, settings: Settings) -> None:
    """Add the version of the user's code to those with which the run has been trained."""
    earlier = read_code(folder) if list_checkpoints(folder) else []
    is_unknown = list_checkpoints(folder) and not earlier  # An earlier release began it.
    if (version := code_version(named_modules(settings))) and not is_unknown:
        write_file(folder / CODE, "\n".join(dict.fromkeys([*earlier, version, ""])).encode())


def read_code(folder: Path) -> list[str]:
    return (folder / CODE).read_text("ascii", "replace").split() if (folder / CODE).exists() else []


def read_given(folder: Path, saved: Settings) -> set[str]:
    """The keys that the command which started a run named."""
    if (folder / GIVEN).is_file():
        return set((folder / GIVEN).read_text("utf-8", "replace").splitlines())
    return keys_given_in_0_1(folder / LOG, dict(flatten(saved.model_dump())))


@writing()
def write_json(path: Path, data: dict[str, Any]) -> None:
    write_file(path, (json.dumps(data, indent=2) + "\n").encode())


def note_failure(folder: Path, reason: str) -> None:
    """For a comparison to quote. The reason may be that the disk is full."""
    with contextlib.suppress(OSError):
        (folder / FAILURE).write_text(f"{reason}\n", "utf-8", "backslashreplace")


def read_failure(folder: Path) -> str | None:
    """Why the run failed, in one line, if it did."""
    path = folder / FAILURE
    return " ".join(path.read_text("utf-8", "replace").split()) if path.exists() else None


def read_summary(folder: Path) -> Any:
    return json.loads((folder / SUMMARY).read_bytes())


def saved_step(folder: Path) -> int:
    return max(map(step_of, list_checkpoints(folder)), default=0)


def step_of(checkpoint: Path) -> int:
    return int(checkpoint.name.removeprefix("step_"))


def set_aside(damaged: Path) -> Path:
    """Rename a damaged file or checkpoint, so that nothing reads it or writes over it."""
    names = (damaged.with_name(f"damaged{n or ''}_{damaged.name}") for n in itertools.count())
    return damaged.rename(next(name for name in names if not name.exists()))


def is_finished(folder: Path, settings: Settings) -> bool:
    """Whether the run has taken all its steps, or reached the score at which it is to stop."""
    if not (steps := finished_steps(folder)):
        return False
    score = read_summary(folder).get("eval_return")
    return steps >= settings.steps or settings.eval.is_enough(score)


def finished_steps(folder: Path) -> int:
    """How many steps the run had when it finished, or 0 if it has not."""
    try:
        return int(read_summary(folder)["steps"])
    except (OSError, ValueError, LookupError, TypeError):
        return 0
