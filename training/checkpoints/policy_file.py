"""Trained policies on disk: enough to act, with no settings and no code."""

import functools
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from torch.nn import Module

from ...agents import Policy
from ...common.checkpoints import list_checkpoints, read_newest
from ...common.errors import RefusedError, writing
from ...common.spaces import build_space
from ...common.state import State, save_tensors
from ..settings.combinations import agent_settings
from .run_folder import runnable_settings, step_of
from .trained_policy import Builder, TrainedPolicy

POLICY, BEST = "policy.safetensors", "best.safetensors"
P = TypeVar("P")


def load_policy(
    path: str | os.PathLike[str],
    checkpoint: str | int = "last",
    warn: Callable[[str], object] = warnings.warn,
    *,
    network: Callable[[int, int], Module] | None = None,
    rebuild: bool = False,
    trust: bool = False,
) -> TrainedPolicy:
    """The policy in a run folder (its `last`, `best` or a step's), a checkpoint or a file.

    Nothing is imported, so a run with `agent.network` needs that class as `network`. With
    `rebuild`, the classes that the run's settings name are imported, and make the policy. Someone
    else's run may also need `trust` for that.
    """
    path = Path(path)
    build: Builder = Policy.from_state
    if rebuild and network is not None:
        raise ValueError("give either network or rebuild")
    if rebuild and path.exists():
        build = functools.partial(_rebuilt, path.parent if path.is_file() else path, trust)
    elif network is not None:
        build = functools.partial(Policy.from_state, network=network)
    return find_policy(path, checkpoint, warn, lambda file: TrainedPolicy(file, build))


def find_policy(
    path: Path, checkpoint: str | int, warn: Callable[[str], object], read: Callable[[Path], P]
) -> P:
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    if path.is_file() or (path / POLICY).exists():
        if checkpoint != "last":
            raise RefusedError(f"{path} holds one policy; checkpoint={checkpoint} needs a run")
        return read(path if path.is_file() else path / POLICY)
    if checkpoint == "last":
        return read_newest(path, lambda found: read(found / POLICY), warn)
    if checkpoint == "best" and (path / BEST).exists():
        return read(path / BEST)
    return read(
        checkpoint_folder(path, checkpoint, also=", best" * (path / BEST).exists()) / POLICY
    )


def checkpoint_folder(run: Path, checkpoint: str | int, also: str = "") -> Path:
    """The checkpoint of that step. For `last` it is `run`, whose readers find its newest."""
    kept = {str(step_of(path)): path for path in list_checkpoints(run)}
    choices = {"last": run, **kept}
    if (name := str(checkpoint).removeprefix("step_").lstrip("0") or "0") not in choices:
        names = ", ".join(choices) + also
        raise RefusedError(f"{run} has no checkpoint {checkpoint}. Choose from: {names}")
    return choices[name]


@writing()
def save_policy(
    path: Path, policy: Policy, inputs: State, step: int, score: float | None = None
) -> None:
    save_tensors(path, "policy", policy_state(policy, inputs, step, score))


def policy_state(policy: Policy, inputs: State, step: int, score: float | None) -> State:
    """`inputs` is from `Run.policy_inputs`."""
    return {**policy.state(), **inputs, "step": step, "score": score}


def _rebuilt(run: Path, trust: bool, state: State) -> Policy:
    cls, _, options = agent_settings(runnable_settings(run, trust, ("agent",)))
    spaces = build_space(state["observation_space"]), build_space(state["action_space"])
    policy = cls(*spaces, options, 0).policy.frozen()
    policy.restore(state)
    return policy
