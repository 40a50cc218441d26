"""Outliers and offsets that drown the signal in observations or rewards."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...agents.networks.encoder import Encoder
from ...agents.networks.statistics import GAIN
from ...common.nested import part_at, part_name

_TINY = 0.02
"""In normalized units: a difference that networks are slow to learn from."""
_MOST = 0.8
_RARE = 1 / 500


def outlying_readings(encoder: Encoder, obs: Any) -> Iterator[tuple[str, str]]:
    """Warn of observation features whose scale is set by a few outliers."""
    for vector in encoder.vectors:
        if vector.stats is None:
            continue
        part = part_at(obs, vector.route)
        values = part.reshape(len(part), -1).astype(np.float64)
        middle, gain = np.median(values, axis=0), vector.stats.table[GAIN]
        gaps = abs(values - middle)
        near, far = gaps * gain < _TINY, gaps * gain > 1
        usual = np.where(near, gaps, 0).max(axis=0)
        varies = usual > 1e-6 * abs(middle) + 1e-9  # By more than rounding.
        drowned = varies & (gain > 0) & (near | far).all(axis=0) & (near.mean(axis=0) > _MOST)
        if drowned.any():
            at = drowned.argmax()
            index = map(int, np.unravel_index(at, part.shape[1:]))
            words = (
                f"{part_name('obs', (*vector.route, *index))} usually lies within {usual[at]:.3g} "
                f"of {middle[at]:.3g}, but a few outliers have made its spread {1 / gain[at]:.3g}, "
                "so the agent hardly sees it change. If its small changes matter, try clipping it, "
                "in the environment or with a gymnasium.ObservationWrapper in env.wrappers"
            )
            yield "readings", words


def outlying_rewards(
    rewards: np.ndarray, ends: np.ndarray, scale: float
) -> Iterator[tuple[str, str]]:
    """Warn of offsets and outliers, given the reward `scale`. A terminal prize is no outlier."""
    low, high = float(rewards.min()), float(rewards.max())
    if not ends.any() and 0 < high - low < _TINY * abs(low):
        words = (
            f"every reward lies between {low:.6g} and {high:.6g}, so their differences are hard to "
            f"learn. Try subtracting {low:.6g}, in the environment or with a "
            "gymnasium.RewardWrapper in env.wrappers"
        )
        yield "offset", words
    large = abs(rewards) > _TINY * scale
    usual = rewards[~large]
    if large.mean() < _RARE and np.ptp(usual) and not (large & ends & (rewards > 0)).any():
        size = float(abs(usual).max())
        words = (
            f"nearly all rewards are within ±{size:.3g}, but a few outliers have made their scale "
            f"{scale:.3g}. If the small ones matter, try reward_clip={10 * size:.2g}"
        )
        yield "outliers", words
