"""`load_buffer=`: filling a new run's replay buffer from another run or a dataset."""

import functools
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from ...common.checkpoints import MAIN, list_checkpoints, read_memories
from ...common.errors import DamagedError, RefusedError, UsageError, blaming
from ...common.spaces import describe_space
from ...common.state import MANIFEST, State
from ...memory import Memory
from ...memory.batch import read_transitions
from ...memory.pour import pour_states, real_ones
from ...memory.serialization import read_spaces, read_table
from ..datasets import sources
from ..datasets.logged_spaces import fits_actions, fits_observations, logged_actions
from ..datasets.steps import Spaces, Steps, add_steps, by_episode, file_spaces, stack_frames
from ..envs.factory import time_limit
from ..envs.masks import MASKABLE, mask_size
from ..envs.observation_format import ObservationFormat
from ..logs.console import Console
from ..run import Run
from ..settings.schema import LOADED, ColumnSettings, Logged, LoggedSpaces
from . import run_folder
from .policy_file import find_policy
from .trained_policy import PolicyFile

_CHUNK = 1024


def load_buffer(run: Run, source: str, timeout: float, console: Console) -> None:
    path, settings = Path(source), run.settings
    _wait_for(source, timeout, console)
    if settings.load_buffer_ordered and not sources.is_arrays(source, settings.columns):
        raise UsageError(f"load_buffer_ordered is only for .npz and .hdf5 files, not {source}")
    if sources.is_dataset(source, settings.columns):
        run.actions.check_fits_dataset(f"load_buffer={source}")
        offered = _load_dataset(run, source, console)
    else:
        offered = read_memories(path, lambda saved: _pour(run, saved, path), console.say)
    if settings.constraint.reach is not None and not len(run.memory):
        raise UsageError(f"load_buffer={source} holds no steps")
    _start_statistics(run)
    run.diagnostics.reset_totals(run.memories.named)
    run.progress.preloaded = kept = len(run.memory)
    left, share = max(0, settings.warmup - kept), settings.load_buffer_share
    fixed = f", fixed as {share:.0%} of each batch" if share else ""
    warmup = "" if settings.offline else f"; {left:,} warm-up steps remain"
    console.say(f"Kept {kept:,} of the {offered:,} transitions in {source}{fixed}{warmup}.")


def describe_source(source: str, timeout: float, columns: ColumnSettings, spaces: bool) -> Logged:
    """How many steps `source` holds at most, and if wanted the `spaces` that they need."""
    _wait_for(source, timeout, Console(quiet=True))
    if sources.is_dataset(source, columns):
        changed = Path(source).stat().st_mtime_ns if Path(source).is_file() else time.time_ns()
        return _describe_dataset(source, changed, columns.model_dump_json(), spaces)
    return read_memories(Path(source), lambda saved: _describe_saved(saved, Path(source), spaces))


@functools.lru_cache(maxsize=100)  # A sweep asks for each of its runs.
def _describe_dataset(source: str, changed: int, columns: str, spaces: bool) -> Logged:
    with blaming(f"load_buffer={source}"):
        size, find = sources.describe(source, ColumnSettings.model_validate_json(columns))
        return Logged(size=size, spaces=_logged_spaces(*find()) if spaces else None)


def _describe_saved(saved: dict[str, State], path: Path, spaces: bool) -> Logged:
    states = real_ones(saved, path).values()
    if not (size := sum(state["table"]["size"] for state in states)):
        raise UsageError(f"load_buffer={path} holds no steps")
    if not spaces:
        return Logged(size=size, spaces=None)
    own, more = read_spaces(next(iter(states))), {}
    observation, action = own["observation_space"], own["action_space"]
    if policy := _policy_of(path):
        if policy.statistics:
            raise UsageError(f"load_buffer={path} holds steps that wrappers have normalized")
        observation, action = policy.form.raw_space, policy.action_space
        more = {"stack": policy.stack, "mask_size": policy.form.mask_size}
    if isinstance(action, Box) and action.dtype == np.float32:
        action = logged_actions(np.concatenate([read_table(x).actions for x in states]), False)
    return Logged(size=size, spaces=_logged_spaces(observation, action, **more))


def _logged_spaces(observation: Any, action: Any, **more: int) -> LoggedSpaces:
    return LoggedSpaces(
        observation=describe_space(observation), action=describe_space(action), **more
    )


def _policy_of(path: Path) -> PolicyFile | None:
    is_run = run_folder.is_run(path) or run_folder.is_checkpoint(path)
    return find_policy(path, "last", warnings.warn, PolicyFile) if is_run else None


def _start_statistics(run: Run) -> None:
    """Normalization begins as if the agent had collected the loaded transitions itself."""
    for memory in run.memories.named.values():
        for start in range(0, len(memory), _CHUNK):
            slots = np.arange(start, min(start + _CHUNK, len(memory)))
            part = read_transitions(memory.table, memory.storage, slots)
            run.agent.update_statistics(part.obs, part.reward.tolist(), run.settings.reward_clip)


def _wait_for(source: str, timeout: float, console: Console) -> None:
    deadline, path = time.monotonic() + timeout, Path(source)
    while not (sources.exists(source) or list_checkpoints(path) or (path / MANIFEST).exists()):
        if time.monotonic() >= deadline:
            state = "has no saved buffer" if path.exists() else "does not exist"
            advice = f"Waited {timeout:g} s" if timeout else "load_buffer_timeout=60 would wait"
            raise UsageError(f"load_buffer={path} {state}. {advice} for one")
        console.say_once("waiting", f"Waiting up to {timeout:g} s for a checkpoint in {path}.")
        time.sleep(0.1)


def _pour(run: Run, saved: dict[str, State], path: Path) -> int:
    real, own = real_ones(saved, path), run.memories.own
    like, size = next(iter(own.values())), sum(x["table"]["size"] for x in real.values())
    theirs, actions = read_spaces(real[min(real)]), like.action_space
    seen, stack = theirs["observation_space"], run.settings.env.stack
    stacks = stack > 1 and sources.is_one_frame(seen, run.form.raw_space, stack)
    spaces = file_spaces(run.form, like, stacks)
    form = ObservationFormat(spaces.observation, flatten=False) if stacks else run.form
    also = form.conversions(mask_size(actions) if isinstance(actions, MASKABLE) else 0)
    if run.settings.has_no_env or _has_logged_spaces(path):  # Then the bounds may differ.
        if run.settings.has_no_env or fits_actions(theirs["action_space"], actions):
            real = {k: x | {"action_space": describe_space(actions)} for k, x in real.items()}
        if fits_observations(seen, spaces.observation):
            also.append((seen, lambda obs: form.join(obs.reshape(-1, *spaces.observation.shape))))
    oldest_first = [real[name] for name in sorted(real, key=lambda name: name != LOADED)]
    if stacks:
        frames = Memory(
            max(1, size), form.space, actions, extras=like.extras, float64=spaces.fields.float64
        )
        pour_states(oldest_first, frames, path, also)
        with blaming(f"load_buffer={path}"):
            _add(run, by_episode(frames.dataset(), spaces), spaces)
        return size
    if run.settings.load_buffer_share or not real.keys() <= own.keys():
        return pour_states(oldest_first, _target(run, size), path, also)
    for memory in own.values():
        memory.clear()  # An attempt at a damaged checkpoint may have filled some.
    return sum(pour_states([state], own[name], path, also) for name, state in real.items())


def _has_logged_spaces(path: Path) -> bool:
    try:
        return (policy := _policy_of(path)) is not None and policy.has_logged_spaces
    except DamagedError:  # Its buffer may still be whole.
        return False


def _load_dataset(run: Run, source: str, console: Console) -> int:
    settings, envs = run.settings, run.eval_envs.like_training.values()
    limit = next((time_limit(env.env) for env in envs), None)
    with blaming(f"load_buffer={source}"):
        stacks = sources.needs_stacking(source, settings, run.form.raw_space)
        spaces = file_spaces(run.form, next(iter(run.memories.own.values())), stacks)
        steps = sources.read(source, spaces, limit, settings, console.say)
        spaces.check_units(steps, console.say)
        _add(run, steps, spaces)
    return len(steps.reward)


def _add(run: Run, steps: Steps, spaces: Spaces) -> None:
    """Store steps, and stack them if `spaces` are those of single frames."""
    wanted = file_spaces(run.form, next(iter(run.memories.own.values())))
    if spaces.observation is not wanted.observation:
        steps = stack_frames(steps, spaces, wanted, run.settings.env.stack)
    add_steps(steps, wanted, run.form, _target(run, len(steps.reward)))


def _target(run: Run, size: int) -> Memory:
    if run.settings.load_buffer_share:
        return run.memories.reserve_loaded(size)
    if MAIN not in run.memories.own:
        raise RefusedError(
            "this run has a memory for each domain, and the data is not from those domains. Keep "
            "it apart with load_buffer_share=0.5, or use domains.memory=shared"
        )
    return run.memories.own[MAIN]
