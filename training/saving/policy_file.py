"""Trained policies on disk: enough to act, with no settings and no code."""

import contextlib
import functools
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Discrete
from torch.nn import Module

from ...agents import Policy
from ...agents.policy import OtherNetworkError
from ...common.checks import whole
from ...common.disk import reading
from ...common.errors import RefusedError, writing
from ...common.spaces import build_space, describe_space
from ...common.state import State
from ...common.state_file import load_tensors, save_tensors
from ...memory.toolkit import list_checkpoints, read_newest
from ..config.settings import agent_settings
from ..envs.observer import Observer
from .run_folder import read_settings

POLICY, BEST = "policy.safetensors", "best.safetensors"
P = TypeVar("P")


Builder = Callable[[State], Policy]


class PolicyFile:
    """What a saved policy says about itself. Reading it builds no network."""

    def __init__(self, source: Path | State) -> None:
        self._state = state = load_tensors(source, "policy") if isinstance(source, Path) else source
        with _reading(source):
            self.action_space = build_space(state["action_space"])
            self.observe = Observer(build_space(state["raw_observation_space"]), True)
            self.step = whole("step", state["step"], 0)
            self.score: float | None = state["score"]
            """Its mean return in the evaluation that found it the best so far."""


class TrainedPolicy(PolicyFile):
    """Call it with one raw observation, and it returns the environment's action."""

    def __init__(self, source: Path | State, build: Builder = Policy.from_state) -> None:
        super().__init__(source)
        with _reading(source):
            try:
                self.policy = build(self._state)
            except OtherNetworkError as error:
                advice = ". rebuild=True uses the run's own classes" * (build == Policy.from_state)
                raise RefusedError(f"cannot load {source}: {error}{advice}") from error

    def __call__(self, obs: Any) -> Any:
        action = self.policy(np.array([self.observe(obs)]))[0]
        return int(action) if isinstance(self.policy.action_space, Discrete) else action


def load_policy(
    path: str | os.PathLike[str],
    checkpoint: str | int = "last",
    warn: Callable[[str], object] = warnings.warn,
    *,
    network: Callable[[int, int], Module] | None = None,
    rebuild: bool = False,
) -> TrainedPolicy:
    """The policy in a run folder (its `last`, `best` or a step's), a checkpoint or a file.

    Nothing is imported, so a run with `agent.network` needs that class as `network`. With
    `rebuild`, the classes that the run's settings name are imported, and make the policy.
    """
    path = Path(path)
    build: Builder = Policy.from_state
    if rebuild and network is not None:
        raise ValueError("give either network or rebuild")
    if rebuild and path.exists():
        build = functools.partial(_rebuilt, path.parent if path.is_file() else path)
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
    return read(checkpoint_folder(path, checkpoint, also=", best") / POLICY)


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


def _rebuilt(run: Path, state: State) -> Policy:
    cls, _, options = agent_settings(read_settings(run))
    spaces = build_space(state["observation_space"]), build_space(state["action_space"])
    policy = cls(*spaces, options, 0).policy.frozen()
    policy.restore(state)
    return policy


def _reading(source: Path | State) -> contextlib.AbstractContextManager[Any]:
    return reading(source) if isinstance(source, Path) else contextlib.nullcontext()
