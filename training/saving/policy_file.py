"""Trained policies on disk: enough to act, with no settings and no code."""

import contextlib
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Discrete

from ...agents import Policy
from ...common.checks import whole
from ...common.disk import reading
from ...common.errors import RefusedError, writing
from ...common.spaces import build_space, describe_space
from ...common.state import State
from ...common.state_file import load_tensors, save_tensors
from ...memory.toolkit import list_checkpoints, read_newest
from ..envs.adapter import Observer

POLICY, BEST = "policy.safetensors", "best.safetensors"


class TrainedPolicy:
    """Call it with one raw observation, and it returns the environment's action."""

    def __init__(self, source: Path | State) -> None:
        state = load_tensors(source, "policy") if isinstance(source, Path) else source
        with reading(source) if isinstance(source, Path) else contextlib.nullcontext():
            self.policy = Policy.from_state(state)
            self.observe = Observer(build_space(state["raw_observation_space"]))
            self.step = whole("step", state["step"], 0)
            self.score: float | None = state["score"]
            """Its mean return in the evaluation that found it the best so far."""

    def __call__(self, obs: Any) -> Any:
        action = self.policy(np.array([self.observe(obs)]))[0]
        return int(action) if isinstance(self.policy.action_space, Discrete) else action


def load_policy(
    path: str | os.PathLike[str],
    checkpoint: str | int = "last",
    warn: Callable[[str], object] = warnings.warn,
) -> TrainedPolicy:
    """The policy in a run folder (its `last`, `best` or a step's), a checkpoint or a file."""
    path = Path(path)
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    if path.is_file() or (path / POLICY).exists():
        if checkpoint != "last":
            raise RefusedError(f"{path} holds one policy; checkpoint={checkpoint} needs a run")
        return TrainedPolicy(path if path.is_file() else path / POLICY)
    if checkpoint == "last":
        return read_newest(path, lambda found: TrainedPolicy(found / POLICY), warn)
    if checkpoint == "best" and (path / BEST).exists():
        return TrainedPolicy(path / BEST)
    return TrainedPolicy(checkpoint_folder(path, checkpoint, also=", best") / POLICY)


def checkpoint_folder(run: Path, checkpoint: str | int, also: str = "") -> Path:
    """The checkpoint of that step. For `last` it is `run`, whose readers find its newest."""
    kept = {str(int(p.name.removeprefix("step_"))): p for p in list_checkpoints(run)}
    choices = {"last": run, **kept}
    if (name := str(checkpoint).removeprefix("step_").lstrip("0") or "0") not in choices:
        names = ", ".join(choices) + also
        raise RefusedError(f"{run} has no checkpoint {checkpoint}. Choose from: {names}")
    return choices[name]


@writing()
def save_policy(
    path: Path, policy: Policy, raw_space: Space[Any], step: int, score: float | None = None
) -> None:
    save_tensors(path, "policy", policy_state(policy, raw_space, step, score))


def policy_state(policy: Policy, raw_space: Space[Any], step: int, score: float | None) -> State:
    about = {"raw_observation_space": describe_space(raw_space), "step": step, "score": score}
    return {**policy.state(), **about}
