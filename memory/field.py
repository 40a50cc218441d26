"""The gate between a caller's values and the memory: shape, type and range are checked here."""

import math
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

from ..common.checks import whole
from ..common.compiled import kernel
from ..common.spaces import MAX_ELEMENTS, integer_range

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
FLOAT32_MAX = float(np.finfo(np.float32).max)


class Field:
    """How the values of one space are held. They keep their dtype, but float64 becomes float32."""

    def __init__(self, name: str, space: Space[Any]) -> None:
        if not isinstance(space, Box | Discrete | MultiDiscrete | MultiBinary):
            raise ValueError(
                f"the {name} space must be Box, Discrete, MultiDiscrete or MultiBinary, not "
                f"{space!r}; gymnasium.spaces.flatten_space turns a Dict or a Tuple into a Box"
            )
        self.name = name
        self.parts = [self]
        """The arrays that one value is made of."""
        self.shape = tuple(int(side) for side in space.shape or ())
        size = whole(f"the size of one {name}", math.prod(self.shape), high=MAX_ELEMENTS)
        dtype = np.dtype(np.dtype(space.dtype).name)
        self.dtype = FLOAT32 if dtype.kind == "f" and dtype.itemsize > 4 else dtype
        self.nbytes = size * self.dtype.itemsize
        # A Box's bounds are advice that many environments ignore, but a discrete value is an index.
        self._range = None if isinstance(space, Box) else integer_range(space)
        self._choices = range(0)
        if isinstance(space, Discrete):
            self._choices = range(int(space.start), int(space.start) + int(space.n))
        self.is_restricted = self.dtype.kind == "f" or self._range is not None
        """Whether some bit patterns are not valid values."""
        self._is_vector = self.dtype == FLOAT32 and len(self.shape) == 1

    def one(self, value: Any) -> Any:
        """One checked value, ready to be assigned to an array of this field."""
        if self._is_vector:
            if (
                type(value) is np.ndarray
                and value.shape == self.shape
                and (value.dtype is FLOAT32 or value.dtype is FLOAT64)
                and fits_float32(value)
            ):
                return value
        elif type(value) in (int, np.int64) and int(value) in self._choices:
            return value
        return self.many(value, ())

    def many(self, values: Any, leading: tuple[int, ...]) -> np.ndarray:
        """Checked values of shape `leading + shape`, in the dtype that is held."""
        given = as_array(self.name, values)
        if given.dtype.kind not in "biuf":
            raise ValueError(f"{self.name} must be numbers, not {values!r:.60}")
        shape = leading + self.shape
        if given.shape != shape and not (given.size == 0 and 0 in leading):
            raise ValueError(f"{self.name} has shape {given.shape}, expected {shape}")
        held = given
        if given.dtype != self.dtype:
            with np.errstate(all="ignore"):
                held = given.astype(self.dtype)
            if self.dtype.kind != "f" and (held != given).any():
                bad = given[held != given][0]
                raise ValueError(f"{self.name} contains {bad}, which {self.dtype} cannot hold")
        if self.dtype.kind == "f" and not np.isfinite(held).all():
            bad = given[~np.isfinite(held)][0]
            raise ValueError(f"{self.name} contains {bad}, which is not a finite {self.dtype}")
        held = held.reshape(shape)
        if self._range is not None:
            low, high = self._range
            if (outside := (held < low) | (held > high)).any():
                raise ValueError(f"{self.name} {held[outside][0]} is not within {low} to {high}")
        return held

    def verify(self, values: np.ndarray) -> None:
        """Check values that have any number of leading axes."""
        self.many(values, values.shape[: values.ndim - len(self.shape)])

    def unpack(self, values: np.ndarray) -> Any:
        """Held values, with any number of leading axes, in the form that the caller gave them."""
        return values

    def to_bytes(self, checked: Any) -> bytes:
        """A value from `one`, or a row from `many`, as it is held."""
        return np.asarray(checked, self.dtype).tobytes()

    def from_bytes(self, rows: np.ndarray) -> np.ndarray:
        """A byte matrix seen as values of this field."""
        return np.ndarray((rows.nbytes // self.nbytes, *self.shape), self.dtype, rows)


_NUMBER = Box(-np.inf, np.inf, ())
_REWARD, ERROR, TD_ERRORS = (Field(name, _NUMBER) for name in ("reward", "error", "td_errors"))
STREAM = Field("stream", Discrete(2**62))
_PLAIN_NUMBERS = (float, np.float64, np.float32, int)
_FLAGS = {name: Field(name, Discrete(2)) for name in ("terminated", "truncated")}


def as_array(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values)
        # A row of a table whose columns differ in type holds its numbers as Python's objects.
        return np.asarray(array.tolist()) if array.dtype.hasobject else array
    except ValueError as error:
        raise ValueError(f"{name} is not an array of one shape") from error
    except (TypeError, RuntimeError) as error:  # A tensor on a GPU, say, or with a gradient.
        raise ValueError(
            f"{name} cannot be read as an array ({error}). Pass a tensor as x.detach().cpu()"
        ) from error


def check_reward(value: Any) -> float:
    if type(value) in _PLAIN_NUMBERS and -FLOAT32_MAX <= (reward := float(value)) <= FLOAT32_MAX:
        return reward
    return float(_REWARD.one(value))


def check_flag(name: str, value: Any) -> bool:
    return bool(value if type(value) is np.bool_ else _FLAGS[name].one(value))


def check_ids(ids: Any) -> np.ndarray:
    given = as_array("ids", ids)
    if given.ndim != 1 or (given.dtype.kind not in "iu" and given.size):
        raise ValueError(f"ids must be a vector of integers, not {given.dtype} {given.shape}")
    return given.astype(np.int64, copy=False)


def check_outcomes(reward: Any, terminated: Any, truncated: Any) -> list[np.ndarray]:
    """Three checked columns of equal length."""
    try:
        count = (len(reward),)
    except TypeError as error:
        raise ValueError(f"reward must hold a number for each step, not {reward!r:.60}") from error
    return [
        _REWARD.many(reward, count),
        _FLAGS["terminated"].many(terminated, count).astype(bool),
        _FLAGS["truncated"].many(truncated, count).astype(bool),
    ]


@kernel
def fits_float32(values: np.ndarray) -> bool:
    """False if any value is NaN, infinite or too large."""
    fits = True
    for i in range(len(values)):
        fits &= abs(values[i]) <= FLOAT32_MAX
    return fits
