"""Where the goals lie in observations."""

from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, flatdim

from ..common.flat import unflatten_batch
from ..common.nested import Route, list_parts, map_parts, part_at

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"


def has_goals(space: Any) -> bool:
    return isinstance(space, Dict) and {ACHIEVED, DESIRED} <= space.spaces.keys()


class Goals:
    """The goals in observations of the space `held`, which the environment gave in `original`.

    They may be held flattened, and as one entry of a Dict, beside an action mask, say. With
    `frames` above 1, each goal is a stack along its first axis, of which the last one counts.
    """

    def __init__(self, held: Space[Any], original: Any, frames: int) -> None:
        if not has_goals(original):
            raise ValueError(
                f"hindsight needs a Dict observation with {ACHIEVED} and {DESIRED}, not {original}."
                " If the memory holds it flattened, pass the Dict as `space`"
            )
        if _shapes(original[ACHIEVED]) != _shapes(goal := original[DESIRED]):
            raise ValueError(
                f"the {ACHIEVED} is in {original[ACHIEVED]}, but the {DESIRED} in {goal}"
            )
        if frames > 1 and any(part.shape[:1] != (frames,) for _, part in list_parts(goal)):
            raise ValueError(f"frames={frames} needs stacked goals, but they are in {goal}")
        self._spaces, self._frames = original, frames
        self._route, self._is_flat = _find(held, original)
        end = 0

        def columns(part: Any) -> slice:
            nonlocal end
            return slice(end, end := end + flatdim(part))

        self._columns = map_parts(columns, original)

    def read(self, obs: Any, key: str) -> Any:
        """The goal `key` of each observation, as the environment's own methods take it."""

        def restore(space: Any, held: np.ndarray) -> np.ndarray:
            values = unflatten_batch(space, held) if self._is_flat else held
            return np.asarray(values[:, -1] if self._frames > 1 else values, space.dtype)

        return map_parts(restore, self._spaces[key], self._view(obs, key))

    def relabel(self, obs: Any, rows: np.ndarray, reached: Any) -> None:
        """Give these `rows` of `obs` the goals that the observations `reached` achieved."""

        def write(desired: np.ndarray, achieved: np.ndarray) -> None:
            if self._frames > 1:
                newest = achieved.reshape(len(rows), self._frames, -1)[:, -1]
                achieved = np.tile(newest, self._frames).reshape(achieved.shape)
            desired[rows] = achieved

        map_parts(write, self._view(obs, DESIRED), self._view(reached, ACHIEVED))

    def find_leak(self, obs: Any) -> str | None:
        """The key of another part of `obs` with the desired goal, or the way or distance to it.

        Only exact copies of a quantity that takes many values count, since those are no accident.
        """
        achieved, desired = (_side_by_side(self.read(obs, key)) for key in (ACHIEVED, DESIRED))
        way = desired - achieved
        varies = (way.std(axis=0) > 1e-3) & [len(np.unique(column)) >= 20 for column in desired.T]
        if not varies.any():
            return None
        distance = np.linalg.norm(way, axis=1)
        telling = np.column_stack([desired[:, varies], way[:, varies], -way[:, varies], distance])
        telling = telling[:, telling.std(axis=0) > 1e-3]
        for key in sorted(self._spaces.keys() - {ACHIEVED, DESIRED}, key=str):
            if flatdim(self._spaces[key]) <= 1000:  # Not images.
                for column in _side_by_side(self._view(obs, key)).T:
                    if (abs(telling - column[:, None]) < 1e-5).all(axis=0).any():
                        return str(key)
        return None

    def _view(self, obs: Any, key: str) -> Any:
        obs = part_at(obs, self._route)
        return map_parts(lambda x: obs[:, x], self._columns[key]) if self._is_flat else obs[key]


def _find(held: Any, original: Any) -> tuple[Route, bool]:
    """Where `held` has the observation, and whether it is flattened there."""
    for route in [(), *((key,) for key in (held if isinstance(held, Dict) else ()))]:
        space = part_at(held, route)
        if isinstance(space, Box) and space.shape == (flatdim(original),):
            return route, True
        if has_goals(space) and all(
            _shapes(space[key]) == _shapes(original[key]) for key in (ACHIEVED, DESIRED)
        ):
            return route, False
    raise ValueError(f"the memory holds {held}, which is not {original}, flattened or not")


def _side_by_side(batch: Any) -> np.ndarray:
    return np.hstack([x.reshape(len(x), -1) for _, x in list_parts(batch)], dtype=np.float64)


def _shapes(space: Any) -> list[Any]:
    return [(route, part.shape, flatdim(part)) for route, part in list_parts(space)]
