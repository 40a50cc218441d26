"""Data as other tools save it, and what a run makes of it."""

import numpy as np
from helpers import SMALL

from relive.memory import Memory

PENDULUM = f"env=Pendulum {SMALL} env.time_limit=10"


def loaded(relive, command, source):
    relive.train(f"{command} load_buffer={source} load_buffer_share=0.5 steps=1 out=loaded")
    return Memory.load("loaded", "loaded").dataset()


def theirs():
    """Episodes of 10 (cut off), 4 (terminated) and 6 (unfinished) steps."""
    rng = np.random.default_rng(0)
    seen = [rng.uniform(-1, 1, (length + 1, 3)) for length in (10, 4, 6)]
    return {
        "observations": np.concatenate([obs[:-1] for obs in seen]),
        "next_observations": np.concatenate([obs[1:] for obs in seen]),
        "actions": rng.uniform(-2, 2, (20, 1)),
        "rewards": np.arange(20.0),
        "terminals": np.arange(20) == 13,
        "timeouts": np.arange(20) == 9,
    }


def save(without=(), **changes):
    arrays = {key: x for key, x in theirs().items() if key not in without}
    np.savez_compressed("data.npz", **arrays | changes)
