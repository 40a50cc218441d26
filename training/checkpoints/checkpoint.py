"""A run's whole state at one step, in a folder that is either complete or absent."""

import shutil
from collections.abc import Callable
from pathlib import Path

import xxhash

from ...common.checkpoints import KIND, folder_of, list_checkpoints, read_memories
from ...common.checks import whole
from ...common.disk import PARTIAL, read_file, reading, sync_folder
from ...common.errors import DamagedError, RefusedError, writing
from ...common.state import (
    MANIFEST,
    State,
    load_state,
    load_tensors,
    read_arrays,
    save_state,
    save_tensors,
)
from ..run import Run
from ..settings.differences import fixed_differences
from ..settings.schema import LOADED, Settings, check
from ..settings.upgrade import upgrade
from .policy_file import POLICY, save_policy
from .run_folder import set_aside, step_of

AGENT = "agent.safetensors"
BY_CLOCK = "by_clock"
"""An empty file that marks a checkpoint as due to `checkpoint.minutes`."""


@writing()
def save_checkpoint(run: Run, folder: Path, by_clock: bool = False) -> None:
    """Write aside, sync, rename into place, and only then remove the oldest."""
    older, root = list_checkpoints(folder), folder / "checkpoints"
    alike = [path for path in older if (path / BY_CLOCK).exists() == by_clock]
    expired = alike[0 if by_clock else run.settings.checkpoint.keep - 1 :]
    # The newest that stays shares no file with this one, so that it can stand in for it.
    spare = next((path for path in older if path not in expired), None)
    previous = next((path for path in older if path != spare), None)
    aside = root / f".new{PARTIAL}"
    aside.mkdir(parents=True)
    try:
        for name, memory in run.memories.named.items():
            others = (path and path / folder_of(name) for path in (previous, spare))
            save_state(aside / folder_of(name), KIND, memory.state(), *others)
        save_tensors(aside / AGENT, "agent", run.agent.state())
        save_policy(aside / POLICY, run.agent.policy, run.policy_inputs(), run.progress.step)
        if by_clock:
            (aside / BY_CLOCK).touch()
        _save_manifest(run, aside)
        aside.rename(_present(run, folder))
    finally:
        shutil.rmtree(aside, ignore_errors=True)
    sync_folder(root)
    sync_folder(folder)
    for old in expired:
        # Renamed first, so that a reader never finds half of one.
        shutil.rmtree(old.rename(root / f".old{PARTIAL}"))


@writing()
def amend_checkpoint(run: Run, folder: Path) -> None:
    """Add an evaluation to the checkpoint of its step. The agent and the memories are as saved."""
    _save_manifest(run, _present(run, folder))


def load_checkpoint(run: Run, checkpoint: Path) -> Path:
    """Give `run` the checkpoint's state, apart from its environments'. Returns `checkpoint`."""
    with reading(checkpoint):
        state = _upgrade(read_arrays(load_state(checkpoint, "checkpoint")))
        if changed := fixed_differences(check(Settings, state["settings"]), run.settings):
            raise RefusedError(
                f"config.yaml has been edited since {checkpoint} was saved: {', '.join(changed)}. "
                "Undo that, or start a new run with load_buffer="
            )
        read_memories(checkpoint, lambda saved: _restore_memories(run, saved))
        for name in _bound_files(run):
            if _checksum(checkpoint / name) != state["files"][name]:
                raise DamagedError(f"{checkpoint / name} does not match its checksum")
        run.agent.restore(load_tensors(checkpoint / AGENT, "agent"))
        for name, part in run.stateful().items():
            part.restore(state[name])
    return checkpoint


def clear_leftovers(folder: Path, step: int, say: Callable[[str], object]) -> None:
    """Clear what a killed writer left, and move aside the damaged checkpoints after `step`."""
    for leftover in (folder / "checkpoints").glob(f".*{PARTIAL}"):
        shutil.rmtree(leftover)
    for path in list_checkpoints(folder):
        if step_of(path) > step:
            say(f"Moved {path.name} to {set_aside(path)}, which you may delete.")


def _upgrade(state: State) -> State:
    """The state of a checkpoint that an earlier release wrote, with everything added since."""
    on_torch = state["settings"]["agent"]["engine"] == "torch" and state["progress"]["updates"] > 0
    added: State = {
        "progress": {
            "eval_success": None,
            "used_torch": on_torch,
            "fallback": None,
            "eval_repeats": False,
            "eval_failed": [0] * len(state["progress"]["eval_curve"]),
            "eval_lengths": [],
            "earlier_seconds": sum(state["progress"]["seconds"].values()),
        },
        "episodes": {"taken": state["progress"]["step"], "generators": None},
        "failures": {"count": 0, "seeds": []},
        "eval_envs": {},
        "board": {"episodes": 0},
    }
    state = state | {name: part | state.get(name, {}) for name, part in added.items()}
    episodes = state["episodes"]["episodes"]
    episodes[:] = [{"first_statistics": None, "statistics": None} | saved for saved in episodes]
    return state | {"settings": upgrade(state["settings"])}


def _present(run: Run, folder: Path) -> Path:
    return folder / "checkpoints" / f"step_{run.progress.step:09d}"


def _save_manifest(run: Run, checkpoint: Path) -> None:
    state = {
        "settings": run.settings.model_dump(),
        **{name: part.state() for name, part in run.stateful().items()},
        "memories": list(run.memories.named),
        "files": {name: _checksum(checkpoint / name) for name in _bound_files(run)},
    }
    save_state(checkpoint, "checkpoint", state)


def _restore_memories(run: Run, saved: dict[str, State]) -> None:
    if LOADED in run.memories.named:
        run.memories.reserve_loaded(whole("capacity", saved[LOADED]["capacity"]))
    for name, memory in run.memories.named.items():
        memory.restore(saved[name])


def _bound_files(run: Run) -> list[str]:
    """The manifest holds their checksums, so that parts of two checkpoints cannot be mixed."""
    return [AGENT, POLICY, *(f"{folder_of(name)}/{MANIFEST}" for name in run.memories.named)]


def _checksum(path: Path) -> str:
    return xxhash.xxh3_64_hexdigest(read_file(path))
