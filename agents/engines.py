"""Choosing between an agent's torch code and its compiled twin."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box

from ..common.spaces import integer_range
from ..memory import Batch
from .agent import Agent
from .ddpg import DDPG
from .dqn import DQN
from .encoding import Encoder
from .fused import FusedDDPG, FusedDQN
from .options import AgentOptions

_FUSED: dict[type, type[Agent[Any]]] = {DQN: FusedDQN, DDPG: FusedDDPG}
_BATCH = 16


def build_agent(
    cls: type[Agent[Any]],
    observation_space: Space[Any],
    action_space: Space[Any],
    options: AgentOptions,
    seed: int | np.random.SeedSequence,
    engine: str = "auto",
    device: str = "cpu",
) -> tuple[Agent[Any], str | None]:
    """The agent, and why `auto` could not take the fused engine, if it could not."""

    def make(kind: type[Agent[Any]], seed: int | np.random.SeedSequence) -> Agent[Any]:
        return kind(observation_space, action_space, options, seed, device)

    if engine == "torch":
        return make(cls, seed), None
    if cls not in _FUSED:
        obstacle = f"{cls.__name__} has no compiled update"
    elif device != "cpu":
        obstacle = f"the device is {device}"
    elif Encoder(observation_space, scale=False).image is not None:
        obstacle = "the observations are images"
    elif getattr(options, "dueling", False):
        obstacle = "dueling networks are not compiled"
    # Rounding can put a ReLU on either side of zero, which spoils a rare trial. An edit spoils all.
    elif not any(_agree(make, cls, trial) for trial in range(3)):
        obstacle = f"{cls.__name__}'s torch code no longer computes what agents/fused does"
    else:
        return make(_FUSED[cls], seed), None
    if engine == "fused":
        raise ValueError(f"agent.engine=fused is not possible: {obstacle}. Use agent.engine=auto")
    return make(cls, seed), obstacle


def _agree(make: Callable[..., Agent[Any]], cls: type, seed: int) -> bool:
    """Whether fresh agents of both engines make the same updates, so that no edit is ignored.

    The losses and Adam's moments are compared too, since the weights' step hides a scaled loss.
    """
    rng = np.random.default_rng(seed)
    reference = make(cls, seed)
    try:
        fused = make(_FUSED[cls], seed)
    except (AttributeError, TypeError):  # The networks are no longer the ones that it knows.
        return False
    state = reference.state()
    for name, learner in reference.learners.items():
        weights = state[name]["online"]
        if len(weights) != learner.online.size:
            return False
        # Unlike the online network, or double Q would look like plain Q.
        state[name]["target"] = weights * rng.normal(1, 1, len(weights)).astype(np.float32)
        state[name]["adam_square"] = np.full_like(weights, 1e-6)
    reference.restore(state)
    for _ in range(max(2, min(8, getattr(reference.options, "actor_delay", 0)))):
        batch = _invent_batch(reference, rng)
        fused.restore(reference.state())
        results = [_outcome(agent, batch) for agent in (reference, fused)]
        for ours, theirs in zip(*results, strict=True):
            if ours.shape != theirs.shape:
                return False
            gap, size = (np.linalg.norm(x.astype(float)) for x in (ours - theirs, ours))
            if not gap <= 1e-4 * size + 1e-6:
                return False
    return True


def _outcome(agent: Agent[Any], batch: Batch) -> list[np.ndarray]:
    outputs = agent.policy.forward(agent.policy.encode(batch.obs))
    before = [learner.data.numpy().copy() for learner in agent.learners.values()]
    measured, (errors, metrics) = agent.td_errors(batch), agent.update(batch)
    losses = np.array([value for _, value in sorted(metrics.items())])
    after = [learner.data.numpy() for learner in agent.learners.values()]
    rows = [row for data in after for row in data]
    # A step is small beside the weights, so it is compared by itself, less finely.
    steps = [(new - old)[:2] / 100 for new, old in zip(after, before, strict=True)]
    return [outputs, measured, errors, losses, *rows, *steps]


def _invent_batch(agent: Agent[Any], rng: np.random.Generator) -> Batch:
    """Errors on both sides of Huber's bend, unequal weights, and some terminations."""
    space = agent.policy.observation_space
    values: np.ndarray
    if isinstance(space, Box):
        values = np.clip(rng.normal(0, 2, (2 * _BATCH, *space.shape)), space.low, space.high)
    else:
        low, high = integer_range(space)
        values = rng.integers(low, high + 1, (2 * _BATCH, *low.shape))
    obs, next_obs = values.astype(space.dtype).reshape(2, _BATCH, *values.shape[1:])
    reward = rng.normal(0, 1, _BATCH) * 10.0 ** rng.integers(-1, 3, _BATCH)
    discount = rng.choice([0, 0.9, 0.99], _BATCH)
    action = agent.act_randomly(_BATCH)
    return Batch(obs, action, reward, next_obs, discount, rng.random(_BATCH), np.arange(_BATCH))
