"""A run's whole state at one step, in a folder that is either complete or absent."""

import dataclasses
import itertools
import shutil
from collections.abc import Callable
from pathlib import Path

import xxhash

from ..memory import DamagedError, RefusedError
from ..memory.checks import real, whole
from ..memory.disk import PARTIAL, read_file, reading, sync_folder
from ..memory.folder import MANIFEST, list_checkpoints, load_state, read_arrays, save_state
from ..memory.saved import IN_CHECKPOINT, KIND, read_memory
from .errors import writing
from .policy_file import POLICY, save_policy
from .run import Progress, Run
from .settings import check_settings, fixed_differences
from .tensor_file import load_tensors, save_tensors

AGENT = "agent.safetensors"
_BOUND = (AGENT, POLICY, f"{IN_CHECKPOINT}/{MANIFEST}")
"""The manifest holds these files' checksums, so that parts of two checkpoints cannot be mixed."""


@writing()
def save_checkpoint(run: Run, folder: Path) -> None:
    """Write aside, sync, rename into place, and only then remove the oldest."""
    older, root = list_checkpoints(folder), folder / "checkpoints"
    final = root / f"step_{run.progress.step:09d}"
    aside = root / f".new{PARTIAL}"
    aside.mkdir(parents=True)
    try:
        previous = older[0] / IN_CHECKPOINT if older else None
        save_state(aside / IN_CHECKPOINT, KIND, run.memory.state(), previous)
        save_tensors(aside / AGENT, "agent", run.agent.state())
        raw_space = run.eval_env.observe.raw_space
        save_policy(aside / POLICY, run.agent.policy, raw_space, run.progress.step)
        state = {
            "settings": run.settings.model_dump(),
            "progress": dataclasses.asdict(run.progress),
            "episodes": run.episodes.state(),
            "board": run.board.state(),
            "memories": {"main": IN_CHECKPOINT},
            "files": {name: _checksum(aside / name) for name in _BOUND},
        }
        save_state(aside, "checkpoint", state)
        aside.rename(final)
    finally:
        shutil.rmtree(aside, ignore_errors=True)
    sync_folder(root)
    sync_folder(folder)
    for old in older[run.settings.checkpoint.keep - 1 :]:
        # Renamed first, so that a reader never finds half of one.
        shutil.rmtree(old.rename(root / f".old{PARTIAL}"))


def load_checkpoint(run: Run, checkpoint: Path) -> Path:
    """Give `run` the checkpoint's state, apart from its environments'. Returns `checkpoint`."""
    with reading(checkpoint):
        state = read_arrays(load_state(checkpoint, "checkpoint"))
        if changed := fixed_differences(check_settings(state["settings"]), run.settings):
            raise RefusedError(
                f"config.yaml has been edited since {checkpoint} was saved: {', '.join(changed)}. "
                "Undo that, or start a new run with load_buffer="
            )
        for name in _BOUND:
            if _checksum(checkpoint / name) != state["files"][name]:
                load_state(checkpoint / IN_CHECKPOINT, KIND)  # Says so if it is a newer format.
                raise DamagedError(f"{checkpoint / name} does not match its checksum")
        read_memory(checkpoint, run.memory.restore)
        run.agent.restore(load_tensors(checkpoint / AGENT, "agent"))
        run.episodes.restore(state["episodes"])
        run.board.restore(state["board"])
        saved = state["progress"]
        run.progress = Progress(
            eval_returns=[float(value) for value in saved.pop("eval_returns")],
            seconds={name: real(name, x, 0) for name, x in saved.pop("seconds").items()},
            **{name: whole(name, count, 0) for name, count in saved.items()},
        )
    return checkpoint


def tidy(folder: Path, step: int, say: Callable[[str], object]) -> None:
    """Clear what a killed writer left, and move aside the damaged checkpoints after `step`."""
    for leftover in (folder / "checkpoints").glob(f".*{PARTIAL}"):
        shutil.rmtree(leftover)
    for path in list_checkpoints(folder):
        if int(path.name.removeprefix("step_")) > step:
            names = (path.with_name(f"damaged{n or ''}_{path.name}") for n in itertools.count())
            moved = path.rename(next(name for name in names if not name.exists()))
            say(f"Moved {path.name} to {moved}, which you may delete.")


def _checksum(path: Path) -> str:
    return xxhash.xxh3_64_hexdigest(read_file(path))
