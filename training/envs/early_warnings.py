"""Observations that their space cannot hold, which only an environment's first steps can show."""

from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box

from ...common.nested import Route, list_parts, part_at, part_name
from .observation_format import Observer

_STEPS, _FEW_LEVELS = 50, 16


class EarlyWarnings:
    def __init__(self, raw_space: Space[Any], flattens: bool) -> None:
        self.steps_left = _STEPS
        self._check = Observer(raw_space) if flattens else None
        self._ranges: dict[Route, Any] = {
            route: (np.inf, -np.inf)
            for route, part in list_parts(raw_space)
            if isinstance(part, Box) and part.dtype == np.float32
        }
        """Of each part that is declared as float32, while its values come wider."""

    def add(self, raw: Any) -> list[str]:
        """Look at one more step, and return what to tell the user."""
        self.steps_left -= 1
        for route, (low, high) in [*self._ranges.items()]:
            if (x := np.ravel(part_at(raw, route))).itemsize > 4:
                x = x.astype(np.float64)
                self._ranges[route] = np.minimum(low, x), np.maximum(high, x)
            else:
                del self._ranges[route]
        notes = [
            f"{part_name('obs', route)} is declared as float32, which rounds away most of how its "
            "values vary. Give its Box dtype=np.float64."
            for route, (low, high) in self._ranges.items()
            if not self.steps_left and _needs_float64(low, high)
        ]
        try:
            if self._check is not None:
                self._check(raw)
        except ValueError as error:
            self._check = None
            notes.append(f"{error}. It is flattened all the same, so fix it or its space.")
        return notes


def _needs_float64(low: np.ndarray, high: np.ndarray) -> bool:
    size, spread = np.maximum(abs(low), abs(high)), high - low
    is_signal = spread > 2**12 * np.spacing(size)  # More than arithmetic leaves of a constant.
    return bool((is_signal & (spread < _FEW_LEVELS * np.spacing(size.astype(np.float32)))).any())
