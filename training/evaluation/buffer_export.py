"""`export=`: a saved buffer's real transitions, for other tools."""

import dataclasses
import warnings
from pathlib import Path

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, WrapperSpec
from gymnasium.spaces import Box

from ...common.checkpoints import choose, read_memories
from ...common.errors import UsageError, blaming, writing
from ...common.state import State
from ...memory import Memory
from ...memory.pour import pour_states, real_ones
from ...memory.serialization import read_spaces
from ..checkpoints import run_folder
from ..checkpoints.policy_file import find_policy
from ..checkpoints.trained_policy import PolicyFile
from ..datasets import array_files, minari_files
from ..datasets.steps import Spaces, by_episode, file_spaces, split_masks
from ..envs.observation_format import ObservationFormat
from ..logs.console import Console
from ..settings.overrides import as_path
from ..settings.schema import Settings


def export(path: Path, name: str | None, target: str, console: Console) -> None:
    """Write the memory `name` of `path`, or all its real ones, to an .npz or to `minari:ID`."""
    to_minari, place = target.startswith(minari_files.PREFIX), as_path(target)
    if not to_minari and place.suffix.lower() != ".npz":
        raise UsageError(f"export={target} is neither NAME.npz nor minari:NAME-v0, nor NAME.onnx")
    if not to_minari and place.exists():
        raise UsageError(f"export={target} already exists. Choose another name")

    def gather(saved: dict[str, State]) -> Memory:
        real = real_ones(saved if name is None else {name: choose(saved, name, path)}, path)
        first, size = next(iter(real.values())), sum(s["table"]["size"] for s in real.values())
        memory = Memory(max(1, size), **read_spaces(first))
        pour_states(real.values(), memory, path)
        return memory

    memory = read_memories(path, gather, console.say)
    if not len(memory):
        raise UsageError(f"{path} holds no transitions")
    spaces = Spaces(
        memory.observation_space, memory.action_space, memory.extras, float64=memory.fields.float64
    )
    steps = by_episode(memory.dataset(), spaces)
    form, spec = _environment(path, memory)
    if not form.is_plain:
        stored, spaces = spaces, file_spaces(form, memory)
        steps = split_masks(steps, stored, form, spaces)
    with writing(), blaming(f"export={target}"):
        if to_minari:
            place = minari_files.write(target, steps, spaces, form.raw_space, spec)
        else:
            place.parent.mkdir(parents=True, exist_ok=True)
            array_files.write(place, steps, spaces)
    pieces = int(steps.done.sum())
    console.say(f"Wrote {len(memory):,} transitions, in {pieces:,} episodes or pieces, to {place}")


def _environment(path: Path, memory: Memory) -> tuple[ObservationFormat, EnvSpec | None]:
    """How the observations were stored, and how to make their environment."""
    if not (run_folder.is_run(path) or run_folder.is_checkpoint(path)):
        return ObservationFormat(memory.observation_space, False), None
    saved = find_policy(path, "last", warnings.warn, PolicyFile)
    saved.actions.check_fits_dataset("export")
    return saved.form, _spec(run_folder.read_settings(path), saved.form)


def _spec(settings: Settings, form: ObservationFormat) -> EnvSpec | None:
    """The run's environment, if Gymnasium alone can make it again from a JSON file."""
    env, stacks = settings.env, settings.env.stack > 1
    if env.id not in gym.registry or env.wrappers or settings.domains.variants:
        return None
    if stacks and not isinstance(form.raw_space, Box):  # Gymnasium stacks other spaces differently.
        return None
    spec, wrapper = gym.spec(env.id), "FrameStackObservation"
    stack = WrapperSpec(wrapper, f"gymnasium.wrappers:{wrapper}", {"stack_size": env.stack})
    spec = dataclasses.replace(
        spec,
        kwargs=spec.kwargs | env.kwargs,
        max_episode_steps=env.time_limit or spec.max_episode_steps,
        additional_wrappers=(*spec.additional_wrappers, *[stack] * stacks),
    )
    try:
        spec.to_json()
    except (TypeError, ValueError):  # It was registered with a class, or with other objects.
        return None
    return spec
