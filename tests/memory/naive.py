"""The naive model's steps and spaces, and what hindsight should make of them."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple
from nests import assert_same, row

GAMMA = 0.5
PICTURE = Box(0, 255, (3, 128), np.uint8)
NESTED = Dict(
    [
        ("mask", MultiBinary(5)),
        ("picture", PICTURE),
        ("achieved_goal", Box(0, 9, (2,), np.int16)),
        ("desired_goal", Box(0, 9, (2,), np.int16)),
        ("more", Tuple([Discrete(9), Box(0, 9, (3,))])),
    ]
)
EXTRAS = {"cost": Box(0, np.inf, ()), "state": Box(0, 999, (3,), np.int16)}


@dataclass(eq=False)
class Item:
    obs: np.ndarray
    action: int
    reward: float
    next_obs: np.ndarray
    terminated: bool
    truncated: bool
    extras: dict
    id: int = -1
    error: float = 0.0
    replayed: bool = False
    successor: "Item | None" = None


def nest(picture):
    corner = picture[:, 0]
    return {
        "mask": np.int8(np.arange(5) == corner[2]),
        "picture": picture,
        "achieved_goal": np.int16(corner[1:]),
        "desired_goal": np.int16([1, 1]),
        "more": (np.int64(corner[1]), np.float32(corner / 2)),
    }


def pays(achieved, desired, info):
    return -np.abs(achieved - desired).sum(axis=-1) - info.get("cost", 0)


def arrives(achieved, desired, info):
    return (achieved == desired).all(axis=-1)


def check_hindsight(batch, aheads, n_step, strategy, ends):
    """`aheads` has, for each row, its step and all that are still linked after it."""
    steps = 0
    for i, ahead in enumerate(aheads):
        goal = batch.obs["desired_goal"][i]
        sources = ahead if strategy == "future" else ahead[-1:]
        assert goal.tolist() in [nest(x.next_obs)["achieved_goal"].tolist() for x in sources]
        total, discount = 0.0, 1.0
        for item in ahead[:n_step]:
            outcome, over = nest(item.next_obs), item.terminated
            achieved = outcome["achieved_goal"]
            if ends:
                fell = over and not arrives(achieved, outcome["desired_goal"], {})
                over = fell or arrives(achieved, goal, {})
            total += discount * pays(achieved, goal, item.extras)
            discount, steps = 0.0 if over else discount * GAMMA, steps + 1
            if over:
                break
        assert (batch.reward[i], batch.discount[i]) == (total, discount)
        assert_same(row(batch.obs, i), nest(ahead[0].obs) | {"desired_goal": goal})
        assert_same(row(batch.next_obs, i), outcome | {"desired_goal": goal})
        assert_same(row(batch.extras, i), ahead[0].extras)
    assert abs(batch.mean_steps - steps / len(aheads)) < 1e-9
