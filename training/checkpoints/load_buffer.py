"""`load_buffer=`: filling a new run's replay buffer from another run or a dataset."""

import time
from pathlib import Path

import numpy as np

from ...common.checkpoints import MAIN, list_checkpoints, read_memories
from ...common.errors import RefusedError, UsageError, blaming
from ...common.state import MANIFEST, State
from ...memory import Memory
from ...memory.batch import read_transitions
from ...memory.pour import pour_states, real_ones
from ..datasets import minari_files, tables
from ..datasets.steps import add_steps, file_spaces
from ..envs.factory import time_limit
from ..envs.masks import MASKABLE, mask_size
from ..logs.console import Console
from ..run import Run
from ..settings.schema import LOADED

_CHUNK = 1024


def load_buffer(run: Run, source: str, timeout: float, console: Console) -> None:
    path = Path(source)
    if not (is_minari := minari_files.is_dataset(source)):
        _wait_for(path, timeout, console)
    if run.settings.load_buffer_ordered and not path.is_file():
        raise UsageError(f"load_buffer_ordered is only for .npz and .hdf5 files, not {source}")
    if is_minari or path.is_file():
        run.actions.check_fits_dataset(f"load_buffer={source}")
        offered = _load_dataset(run, source, is_minari, console)
    else:
        offered = read_memories(path, lambda saved: _pour(run, saved, path), console.say)
    _start_statistics(run)
    run.diagnostics.reset_totals(run.memories.named)
    run.progress.preloaded = kept = len(run.memory)
    left, share = max(0, run.settings.warmup - kept), run.settings.load_buffer_share
    fixed = f", fixed as {share:.0%} of each batch" if share else ""
    console.say(
        f"Kept {kept:,} of the {offered:,} transitions in {source}{fixed}; "
        f"{left:,} warm-up steps remain."
    )


def _start_statistics(run: Run) -> None:
    """Normalization begins as if the agent had collected the loaded transitions itself."""
    for memory in run.memories.named.values():
        for start in range(0, len(memory), _CHUNK):
            slots = np.arange(start, min(start + _CHUNK, len(memory)))
            part = read_transitions(memory.table, memory.storage, slots)
            run.agent.update_statistics(part.obs, part.reward.tolist(), run.settings.reward_clip)


def _wait_for(path: Path, timeout: float, console: Console) -> None:
    deadline = time.monotonic() + timeout
    while not (path.is_file() or list_checkpoints(path) or (path / MANIFEST).exists()):
        if time.monotonic() >= deadline:
            state = "has no saved buffer" if path.exists() else "does not exist"
            advice = f"Waited {timeout:g} s" if timeout else "load_buffer_timeout=60 would wait"
            raise UsageError(f"load_buffer={path} {state}. {advice} for one")
        console.say_once("waiting", f"Waiting up to {timeout:g} s for a checkpoint in {path}.")
        time.sleep(0.1)


def _pour(run: Run, saved: dict[str, State], path: Path) -> int:
    real, own = real_ones(saved, path), run.memories.own
    actions = run.agent.policy.action_space
    also = run.form.conversions(mask_size(actions) if isinstance(actions, MASKABLE) else 0)
    if run.settings.load_buffer_share or not real.keys() <= own.keys():
        size = sum(state["table"]["size"] for state in real.values())
        oldest_first = sorted(real, key=lambda name: name != LOADED)
        return pour_states(map(real.__getitem__, oldest_first), _target(run, size), path, also)
    for memory in own.values():
        memory.clear()  # An attempt at a damaged checkpoint may have filled some.
    return sum(pour_states([state], own[name], path, also) for name, state in real.items())


def _load_dataset(run: Run, source: str, is_minari: bool, console: Console) -> int:
    env = next(iter(run.eval_envs.like_training.values()))
    like = next(iter(run.memories.own.values()))
    spaces = file_spaces(run.form, like)
    with blaming(f"load_buffer={source}"):
        if is_minari:
            steps = minari_files.read(source, spaces)
        else:
            ordered = run.settings.load_buffer_ordered
            steps = tables.read(Path(source), spaces, time_limit(env.env), console.say, ordered)
        spaces.check_units(steps, console.say)
        add_steps(steps, spaces, run.form, _target(run, len(steps.reward)))
    return len(steps.reward)


def _target(run: Run, size: int) -> Memory:
    if run.settings.load_buffer_share:
        return run.memories.reserve_loaded(size)
    if MAIN not in run.memories.own:
        raise RefusedError(
            "this run has a memory for each domain, and the data is not from those domains. Keep "
            "it apart with load_buffer_share=0.5, or use domains.memory=shared"
        )
    return run.memories.own[MAIN]
