"""Where the goals lie in a memory's observations."""

from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, flatdim

from ...common.flat import unflatten_batch
from ...common.nested import list_parts, map_parts

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"


def has_goals(space: Any) -> bool:
    return isinstance(space, Dict) and {ACHIEVED, DESIRED} <= space.spaces.keys()


class Goals:
    """The goals in observations of the space `held`, which the environment gave in `original`."""

    def __init__(self, held: Space[Any], original: Any) -> None:
        if not has_goals(original):
            raise ValueError(
                f"hindsight needs a Dict observation with {ACHIEVED} and {DESIRED}, not {original}."
                " If the memory holds it flattened, pass the Dict as `space`"
            )
        self.space = original[DESIRED]
        if _shapes(original[ACHIEVED]) != _shapes(self.space):
            raise ValueError(
                f"the {ACHIEVED} is in {original[ACHIEVED]}, but the {DESIRED} in {self.space}"
            )
        self._spaces = original
        self._columns: dict[str, slice] = {}
        if isinstance(held, Box) and held.shape == (flatdim(original),):
            start = 0
            for key, part in original.items():
                self._columns[key] = slice(start, start := start + flatdim(part))
        elif _shapes(held) != _shapes(original):
            raise ValueError(f"the memory holds {held}, which is not {original}, flattened or not")

    def read(self, obs: Any, key: str) -> Any:
        """The goal `key` of each observation, as the environment would give it."""
        space, found = self._spaces[key], self._view(obs, key)
        if self._columns:
            found = unflatten_batch(space, found)
        return map_parts(lambda part, values: values.astype(part.dtype), space, found)

    def aim(self, obs: Any, rows: np.ndarray, reached: Any) -> None:
        """Give these `rows` of `obs` the goals that the observations `reached` achieved."""

        def write(desired: np.ndarray, achieved: np.ndarray) -> None:
            desired[rows] = achieved

        map_parts(write, self._view(obs, DESIRED), self._view(reached, ACHIEVED))

    def _view(self, obs: Any, key: str) -> Any:
        return obs[:, self._columns[key]] if self._columns else obs[key]


def _shapes(space: Any) -> list[Any]:
    return [(route, part.shape, flatdim(part)) for route, part in list_parts(space)]
