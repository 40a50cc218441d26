"""How much the logged actions vary in one situation, which sets the behaviour constraint."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ...agents.constraints import Constraint
from ...agents.coverage import CoveragePenalty
from ...agents.networks.encoder import Encoded
from ..run import Run
from .fitting import Sample, predict

LEAST_SPREAD, LEAST_CHOICES = 0.1, 0.04
"""Less of an action's spread, or of the choices, may be no more than an error of measurement."""
_UPDATES = 3000
_NEIGHBOURS, _PAIRS = 50_000, 5000


def set_constraint(run: Run, say: Callable[[str], object]) -> None:
    agent = run.agent
    assert isinstance(agent, Constraint)
    sample = Sample(max(run.memories.named.values(), key=len), run.settings.agent["engine"])
    rows, starts = np.arange(len(sample.action)), sample.episodes.starts
    if 2 * len(starts) < len(rows):  # A first step has no step before it.
        rows = np.delete(rows, starts)
    both = np.stack([sample.action, predict_actions(sample)])[:, rows]
    if (choices := agent.policy.choices) is None:
        bounds = [sample.distance(*both)]  # Each is the noise, and some error besides.
        if sample.encode.size and not sample.encode.images:
            pairs = neighbours(sample.vectors[rows])
            bounds += [sample.distance(*x[pairs] / 2**0.5) for x in (both[0], both[0] - both[1])]
        spread, share = np.min(bounds, axis=0)
        variety = spread * (share > LEAST_SPREAD)
        words = f"the logged actions vary by {', '.join(f'{x:.0%}' for x in share)} of their spread"
    else:
        parts = np.split(both, choices.sizes.cumsum()[:-1], axis=2)
        share = np.mean([np.not_equal(*part.argmax(axis=2)) for part in parts])
        variety = share * (share > LEAST_CHOICES)
        words = f"{share:.0%} of the logged choices are not the usual one"
    agent.variety.copy_(torch.tensor(variety))
    if isinstance(agent, CoveragePenalty):
        agent.measure_coverage(sample.raw)
    say(f"In a given situation, {words}.")


def predict_actions(sample: Sample) -> np.ndarray:
    """Each action, from its observation and the step before.

    A controller's hidden state, such as an integral, would otherwise pass for variety. But it
    depends on what happened earlier, so it does not show what another action would have done.
    """
    mean, spread = sample.action.mean(axis=0), sample.action.std(axis=0) + 1e-3
    action = (sample.action - mean) / spread
    seen = sample.vectors
    change, goes_on = seen - np.roll(seen, 1, axis=0), np.ones_like(action[:, :1])
    before = np.hstack([np.roll(action, 1, axis=0), change, goes_on])
    before[sample.episodes.starts] = 0
    learner = sample.learner(before.shape[1], action.shape[1], layer_norm=False)

    def loss(obs: Encoded, before: Tensor, action: Tensor) -> Tensor:
        return torch.nn.functional.mse_loss(learner.online(obs, before), action)

    sample.fit(learner, loss, (sample.obs, before, action), _UPDATES, 5e-3)
    return np.asarray(mean + spread * predict(learner.online, sample.obs, before))


def neighbours(states: np.ndarray) -> np.ndarray:
    """(2, pairs): some rows, and the nearest other row to each.

    A controller's rule and a predictor's errors are alike there, and cancel. Noise does not.
    """
    from scipy.spatial import KDTree  # Late, since only these runs need it.

    rows = np.arange(count := min(len(states), _NEIGHBOURS))[:: count // _PAIRS + 1]
    first, second = KDTree(states[:count]).query(states[rows], 2)[1].T
    return np.stack([rows, np.where(first == rows, second, first) % count])
