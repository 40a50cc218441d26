"""What the policy would have earned in the held-out episodes, by fitted Q evaluation.

Q is fitted anew, to the finished policy's actions (Le et al. 2019). By the performance difference
lemma (Kakade and Langford 2002), the policy's return is the controller's plus the sum of
Q(s, π(s)) - Q(s, a) over the controller's steps.
"""

import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...agents import Policy
from ...agents.constraints import Constraint
from ...agents.networks.encoder import Encoded
from ...agents.networks.history import RecurrentState
from ...common.nested import map_parts
from ..logs.console import format_score
from ..run import Run
from .fitting import Sample, predict
from .variety import LEAST_CHOICES, LEAST_SPREAD

_GAMMA, _UPDATES = 0.99, 8000


def assess(run: Run) -> dict[str, Any]:
    """The `offline` section of the summary. With under two held-out episodes it has no estimate."""
    agent, memory = run.agent, next(iter(run.memories.own.values()))
    sample = Sample(memory, run.settings.agent["engine"])
    episodes, held_out = sample.episodes, sample.episodes.held_out
    found = {"copy": isinstance(agent, Constraint) and agent.copies, "held_out": held_out}
    if held_out < 2:
        return found
    actions, next_actions = policy_actions(agent.policy.frozen(), sample, bool(found["copy"]))
    gains = advantages(sample, actions, next_actions, min(_UPDATES, run.progress.step))
    logged, gained = (
        np.add.reduceat(x.astype(float), episodes.starts)[:held_out].tolist()
        for x in (sample.raw.reward, gains)
    )
    rows = slice(episodes.held_out_steps)
    if agent.policy.choices is None:
        _, shares = sample.distance(sample.encode_action(actions[rows]), sample.action[rows])
        distance = shares.mean()
    else:
        distance = np.mean((actions != sample.raw.action)[rows])
    return found | {
        "held_out_length": int(episodes.lengths.max()) if episodes.is_divided else None,
        "controller_return": statistics.fmean(logged),
        "policy_return": statistics.fmean(logged) + statistics.fmean(gained),
        "gain_error": statistics.stdev(gained) / held_out**0.5,
        "distance": float(distance),
    }


def policy_actions(policy: Policy, sample: Sample, is_copy: bool) -> tuple[np.ndarray, np.ndarray]:
    """The policy's action before and after each logged step.

    A recurrent policy remembers the logged actions, which led to the observations. A copy
    remembers its own, or one that only repeats the last action would seem exact.
    """
    raw, lengths = sample.raw, sample.episodes.lengths
    order = np.argsort(-lengths, kind="stable")  # So that the episodes that go on come first.
    starts, lengths, carried = sample.episodes.starts[order], lengths[order], RecurrentState()
    now, after = np.empty_like(raw.action), np.empty_like(raw.action)
    for time in range(lengths[0]):
        rows = starts[lengths > time] + time
        carried = RecurrentState(None if carried.state is None else carried.state[: len(rows)])

        def log(obs: Any, actions: np.ndarray = now, rows: np.ndarray = rows) -> Any:
            actions[rows] = policy(obs)
            return (actions if is_copy else raw.action)[rows]

        obs, next_obs = map_parts(lambda x, rows=rows: x[rows], (raw.obs, raw.next_obs))
        policy.act_recurrently(log, carried, obs)
        policy.act_recurrently(lambda obs: log(obs, after), RecurrentState(carried.state), next_obs)
    return now, after


def advantages(
    sample: Sample, actions: np.ndarray, next_actions: np.ndarray, updates: int
) -> np.ndarray:
    """Q(s, π(s)) - Q(s, a) for each logged step, in raw rewards."""
    raw, encode = sample.raw, sample.encode_action
    # Q looks as far ahead as a time limit allows on average.
    limit = sample.episodes.lengths.max() if raw.truncated.any() else np.inf
    gamma = float(np.clip(1 - 2 / limit, 0.5, _GAMMA))
    discount = np.float32(gamma) * ~raw.terminated
    # Q is learned as the difference from earning the mean reward for ever.
    reward = raw.reward - raw.reward.mean(dtype=float) * (1 - gamma * ~raw.terminated) / (1 - gamma)
    scale = reward.std() or 1.0
    q = sample.learner(encode.size, 1, layer_norm=True)

    def loss(obs: Encoded, action: Tensor, reward: Tensor, *later: Any) -> Tensor:
        next_obs, next_action, discount = later
        target = reward + discount * q.target(next_obs, next_action).view(-1)
        return torch.nn.functional.mse_loss(q.online(obs, action).view(-1), target)

    later = sample.encode(raw.next_obs), encode(next_actions), discount
    columns = sample.obs, sample.action, np.float32(reward / scale), *later
    sample.fit(q, loss, columns, updates, 3e-3, tau=0.05)
    ours, theirs = (predict(q.online, sample.obs, x) for x in (encode(actions), sample.action))
    return np.asarray(scale * (ours - theirs)[:, 0])


def describe(found: dict[str, Any], run: Run) -> Iterator[str]:
    """The assessment in words."""
    if found["copy"] and run.settings.constraint.reach:
        yield (
            "The policy is a copy of the controller. The logs cannot show better actions, because "
            "theirs hardly vary in a given situation. For that, log the controller with some noise."
        )
    if "distance" not in found:
        yield "There are too few steps to hold some out, so there is no estimate of the return."
        return
    ours, theirs = found["policy_return"], found["controller_return"]
    length, distance, margin = found["held_out_length"], found["distance"], 2 * found["gain_error"]
    pieces = f"stretches of up to {length:,} steps" if length else "episodes"
    how, least = f"in {distance:.0%} of the steps", LEAST_CHOICES
    if run.agent.policy.choices is None:
        how, least = f"by {distance:.0%} of their spread", LEAST_SPREAD
    yield f"In {found['held_out']:,} held-out {pieces}:"
    yield f"  controller  {format_score(theirs)}, as logged"
    yield f"  policy      {format_score(ours)} ± {margin:.3g}, by fitted Q evaluation"
    yield f"  distance    the policy differs from the logged actions {how}"
    if not found["copy"]:
        if ours <= theirs + margin:
            verdict = "is worse" if ours < theirs - margin else "may be no better"
            cure = "constraint.reach=0 copies the controller"
            yield f"Warning: by this estimate, the policy {verdict}. {cure}."
        else:
            yield "The estimate is blind to states that the logs lack, so try the policy with care."
    elif run.settings.constraint.reach and distance > least:
        cure = "more steps" if run.agent.options.recurrent else "agent.recurrent=true"
        yield (
            "Warning: the copy is rough, as when a controller remembers earlier steps, and such "
            f"logs cannot show what that changes, so the estimate is a guess. Try {cure}."
        )
