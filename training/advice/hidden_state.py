"""Whether the last few steps predict what comes next better than the present observation does.

Two ridge regressions are compared on held-out steps. The first has many nonlinear features of the
observation and the action. The second has those, and the steps before.
"""

import numpy as np

from ...agents import Policy
from ...agents.networks.encoder import Vector
from ...memory import Memory, links
from ...memory.batch import read_transitions

PAST = 4
"""How many earlier steps are looked at."""
_WINDOWS, _FEWEST, _FEATURES, _LARGEST = 2400, 1000, 192, 64
_UNEXPLAINED, _GAIN = 0.1, 3
"""The present must leave this share of the variance, and the past must divide that by this."""


def what_history_predicts(memory: Memory, policy: Policy) -> str | None:
    """`reward`, `next observation` or None. Images and long vectors are not examined."""
    encode, rng = policy.encode, np.random.default_rng(0)
    encode_action = Vector((), policy.action_space, scale=True, normalize=False)
    if encode.images or encode.size + encode_action.size > _LARGEST:
        return None
    starts = rng.choice(len(memory), min(len(memory), _WINDOWS), replace=False)
    slots = links.windows(memory.table.records, len(memory), starts, PAST + 1)
    if len(slots) < _FEWEST:
        return None
    steps = read_transitions(memory.table, memory.storage, slots.ravel())
    obs, next_obs = (encode(x)[:, : encode.size] for x in (steps.obs, steps.next_obs))
    action = encode_action(steps.action)
    obs, action, change, reward = (
        _standardize(x).reshape(*slots.shape, -1)
        for x in (obs, action, next_obs - obs, steps.reward)
    )
    present = _nonlinear(np.hstack([obs[:, -1], action[:, -1]]), rng)
    past = np.concatenate([change[:, :-1], action[:, :-1]], axis=2).reshape(len(slots), -1)
    if past.shape[1] * action.shape[2] <= _FEATURES:  # What an action does may depend on the past.
        products = obs[:, :-1].reshape(len(slots), -1, 1) * action[:, -1:]
        past = np.hstack([past, products.reshape(len(slots), -1)])
    targets = np.hstack([change[:, -1], reward[:, -1]])
    alone, helped = _errors(np.hstack([present, past]), present.shape[1], targets)
    gains = ((alone > _UNEXPLAINED) & (alone > _GAIN * helped)).all(axis=0)
    return "next observation" if gains[:-1].any() else "reward" if gains[-1] else None


def _standardize(x: np.ndarray) -> np.ndarray:
    centred = x - x.mean(axis=0, dtype=float)
    return np.asarray((centred / (centred.std(axis=0) + 1e-30)).clip(-5, 5), np.float32)


def _nonlinear(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`x`, a constant, and random ReLUs that each read two columns and bend at a sample."""
    weights = np.zeros((x.shape[1], _FEATURES), np.float32)
    for rows in rng.integers(x.shape[1], size=(2, _FEATURES)):
        weights[rows, np.arange(_FEATURES)] = rng.normal(size=_FEATURES)
    sums = x @ weights
    return np.hstack([x, np.ones_like(x[:, :1]), np.maximum(sums - sums.diagonal(), 0)])


def _errors(features: np.ndarray, present: int, targets: np.ndarray) -> np.ndarray:
    """(model, half, target): mean squared errors on each half, after fitting to the other."""
    halves = [(features[i::2], targets[i::2]) for i in range(2)]
    errors = np.empty((2, 2, targets.shape[1]))
    for half, ((x, y), (test_x, test_y)) in enumerate([halves, halves[::-1]]):
        gram, moments = x.T @ x + 0.1 * np.eye(x.shape[1]), x.T @ y
        for model, size in enumerate([present, x.shape[1]]):
            weights = np.linalg.solve(gram[:size, :size], moments[:size]).astype(np.float32)
            errors[model, half] = np.square(test_x[:, :size] @ weights - test_y).mean(axis=0)
    return errors
