"""Faults that only an environment's first steps can show, and that do not stop a run."""

from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box

from ...common.nested import Route, list_parts, part_at, part_name
from .observation_format import Observer

_CHECKED_AT = (50, 500)
"""After how many steps the readings are judged."""
_FEW_LEVELS = 16


class EarlyWarnings:
    def __init__(self, raw_space: Space[Any], flattens: bool) -> None:
        self.steps_left = _CHECKED_AT[-1]
        self._check = Observer(raw_space) if flattens else None
        self._readings = {
            route: _Reading(part.shape)
            for route, part in list_parts(raw_space)
            if isinstance(part, Box) and part.low.itemsize >= 4
        }

    def add(self, raw: Any) -> list[str]:
        """Look at one more step, and return what to tell the user."""
        self.steps_left -= 1
        notes = []
        for route, reading in self._readings.items():
            reading.add(np.asarray(part_at(raw, route)))
            if _CHECKED_AT[-1] - self.steps_left in _CHECKED_AT:
                notes += reading.notes(route)
        try:
            if self._check is not None:
                self._check(raw)
        except ValueError as error:
            self._check = None
            notes.append(f"{error}. It is flattened all the same, so fix it or its space.")
        return notes


class _Reading:
    """The range of each number in one part, and whether float32 has ever rounded it."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.low, self.high = np.full(shape, np.inf), np.full(shape, -np.inf)
        self.rounded = np.zeros(shape, bool)

    def add(self, values: np.ndarray) -> None:
        if values.itemsize >= 4 and values.dtype != np.float32 and values.size == self.low.size:
            values = values.reshape(self.low.shape).astype(np.float64)
            self.low, self.high = np.minimum(self.low, values), np.maximum(self.high, values)
            self.rounded |= values.astype(np.float32) != values

    def notes(self, route: Route) -> list[str]:
        if not self.rounded.any():
            return []
        size, spread = np.maximum(abs(self.low), abs(self.high)), self.high - self.low
        gap = np.spacing(size.astype(np.float32))
        is_noise = spread < 2**12 * np.spacing(size)  # What arithmetic leaves of a constant.
        if not (lost := self.rounded & ~is_noise & (spread < _FEW_LEVELS * gap)).any():
            return []
        self.rounded[...] = False
        at = np.unravel_index(lost.argmax(), lost.shape)
        return [
            f"{part_name('obs', (*route, *map(int, at)))} varies by {spread[at]:.3g} around "
            f"{self.low[at]:.6g}, but is stored as float32, whose values there lie {gap[at]:.3g} "
            "apart. Subtract its usual value, in the environment or with a "
            "gymnasium.ObservationWrapper in env.wrappers."
        ]
