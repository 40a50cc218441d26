"""One episode, step by step, and its table."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...common.disk import write_file
from ...common.errors import writing
from ..logs.spreadsheet import csv_bytes

_IMAGE_SIZE, _MAX_SIZE = 256, 1024
"""Past the first, an array with several axes is an image. Past the second, any has only a mean."""
_MAX_FRAMES, _MAX_DEPTH = 16, 8


class Trace:
    """Names are paths, such as `obs/arm/2` or `info/cost`. Values are kept by their step."""

    def __init__(self) -> None:
        self.steps = 0
        self.values: dict[str, dict[int, Any]] = defaultdict(dict)
        """Numbers and text."""
        self.arrays: dict[str, str] = {}
        """For each name in `values`, the name of the array that it comes from."""
        self.frames: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
        """A few of each image, evenly spaced."""
        self._stride = 1

    def add(self, **sections: Any) -> None:
        for name, array in _arrays(sections, "", _MAX_DEPTH):
            array, is_text = array.squeeze(), array.dtype.kind == "U"
            if array.ndim > 1 and array.size > _IMAGE_SIZE and not is_text:
                self._add_frame(name, array[(-1,) * (array.ndim - 3)])  # The newest of a stack.
            if array.size > _MAX_SIZE and not is_text:
                name, array = f"{name}/mean", np.asarray(array.mean())
            for index, value in np.ndenumerate(array.astype(int) if array.dtype == bool else array):
                column = "/".join([name, *map(str, index)])
                self.values[column][self.steps], self.arrays[column] = value, name

    def _add_frame(self, name: str, image: np.ndarray) -> None:
        if self.steps >= _MAX_FRAMES * self._stride:
            self._stride *= 2
            for frames in self.frames.values():
                for step in [step for step in frames if step % self._stride]:
                    del frames[step]
        if self.steps % self._stride == 0:
            self.frames[name][self.steps] = image.copy()


def _arrays(value: Any, name: str, depth: int) -> Iterator[tuple[str, np.ndarray]]:
    """The numbers and the text in a nest. Other objects, which an info may hold, are left out."""
    if isinstance(value, Mapping | tuple | list):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        for key, item in items if depth else ():
            yield from _arrays(item, f"{name}/{key}" if name else str(key), depth - 1)
    elif isinstance(value, int | float | str | np.generic | np.ndarray):
        if (array := np.asarray(value)).dtype.kind in "biufU":
            yield name, array
    elif getattr(value, "shape", None) is not None and hasattr(value, "tolist"):  # A tensor.
        yield from _arrays(np.array(value.tolist()), name, depth)


@writing()
def write_table(traces: dict[str, Trace], path: Path) -> None:
    """A row for each step. The controller's columns follow the policy's, under its name."""
    columns = {
        name if player == "policy" else f"{player}/{name}": values
        for player, trace in traces.items()
        for name, values in trace.values.items()
    }
    rows = [
        {"step": step} | {name: values.get(step, "") for name, values in columns.items()}
        for step in range(max(trace.steps for trace in traces.values()))
    ]
    write_file(path, csv_bytes(rows))
