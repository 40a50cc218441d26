"""Checking the values that callers offer, and the form in which a memory holds them."""

import math
from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from numpy import asarray, ndarray  # Quicker for `add` than looking them up in `np`.

from ..common.checks import whole
from ..common.compiled import light_kernel
from ..common.nested import is_nested, list_parts, map_parts, part_name
from ..common.spaces import MAX_ELEMENTS, describe_space, integer_range

FLOAT32, FLOAT64, INT64 = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.int64)
FLOAT32_MAX = float(np.finfo(np.float32).max)
UNKNOWN = -1.0
"""Stands for the TD error of a new transition that came without one."""


class Field:
    """How the values of one space are held. They keep their dtype, but float64 becomes float32.

    With `float64`, that happens only to pixels, which have no use for twice the RAM.
    """

    def __init__(self, name: str, space: Space[Any], float64: bool = False) -> None:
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
        if dtype.kind == "f" and dtype.itemsize > 4:
            dtype = FLOAT64 if float64 and not _holds_pixels(space) else FLOAT32
        self.dtype = dtype
        self.nbytes = size * self.dtype.itemsize
        # A Box's bounds are advice that many environments ignore, but a discrete value is an index.
        self._range = None if isinstance(space, Box) else integer_range(space)
        self._choices = range(0)
        if isinstance(space, Discrete):
            self._choices = range(int(space.start), int(space.start) + int(space.n))
        self.is_restricted = self.dtype.kind == "f" or self._range is not None
        """Whether some bit patterns are not valid values."""
        self._is_vector = dtype in (FLOAT32, FLOAT64) and len(self.shape) == 1

    def one(self, value: Any) -> Any:
        """One checked value, ready to be assigned to an array of this field."""
        if self._is_vector:
            if (
                type(value) is ndarray
                and value.shape == self.shape
                and (value.dtype is FLOAT32 or value.dtype is FLOAT64)
                and fits_float32(value)
            ):
                return value
        elif type(value) in _INTEGERS and int(value) in self._choices:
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
        if self.dtype.kind == "f":
            is_wide = self.dtype == FLOAT64  # Networks compute in float32 all the same.
            if not (fits := abs(held) <= FLOAT32_MAX if is_wide else np.isfinite(held)).all():
                bad, dtype = given[~fits][0], FLOAT32 if is_wide else self.dtype
                raise ValueError(f"{self.name} contains {bad}, which is not a finite {dtype}")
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
        return asarray(checked, self.dtype).tobytes()

    def from_bytes(self, rows: np.ndarray) -> np.ndarray:
        """A byte matrix seen as values of this field."""
        return np.ndarray((rows.nbytes // self.nbytes, *self.shape), self.dtype, rows)


def _holds_pixels(space: Any) -> bool:
    return bool(space.low.size >= 1024 and space.low.min() >= -255 and space.high.max() <= 255)


_NUMBER = Box(-np.inf, np.inf, ())
_REWARD, _ERROR, _TD_ERRORS = (Field(name, _NUMBER) for name in ("reward", "error", "td_errors"))
_STREAM = Field("stream", Discrete(2**62))
_PLAIN_NUMBERS, _INTEGERS = (float, np.float64, np.float32, int), (int, np.int64)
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


def check_errors(ids: Any, td_errors: Any) -> tuple[np.ndarray, np.ndarray]:
    """Ids as int64 and as many TD errors as float32. `Table.set_errors` checks their values."""
    is_usual = type(ids) is type(td_errors) is ndarray and td_errors.dtype is FLOAT32
    if is_usual and ids.dtype is INT64 and ids.shape == td_errors.shape == (ids.size,):
        return ids, td_errors
    ids, errors = as_array("ids", ids), as_array("td_errors", td_errors)
    if ids.ndim != 1 or (ids.dtype.kind not in "iu" and ids.size):
        raise ValueError(f"ids must be a vector of integers, not {ids.dtype} {ids.shape}")
    if errors.dtype != np.float32 or errors.shape != ids.shape:
        errors = _TD_ERRORS.many(errors, ids.shape)
    return ids.astype(np.int64, copy=False), errors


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


@light_kernel
def fits_float32(values: np.ndarray) -> bool:
    """False if any value is NaN, infinite or too large."""
    fits = True
    for i in range(len(values)):
        fits &= abs(values[i]) <= FLOAT32_MAX
    return fits


def field_for(name: str, space: Space[Any], float64: bool = False) -> Field:
    return (PackedField if is_nested(space) else Field)(name, space, float64)


def extras_field(spaces: Mapping[str, Space[Any]] | None) -> "PackedField | None":
    if not spaces:
        return None
    if not isinstance(spaces, Mapping) or not all(
        type(name) is str and isinstance(space, Space) for name, space in spaces.items()
    ):
        raise ValueError(f"extras must give a Gymnasium space for each name, not {spaces!r:.80}")
    return PackedField("extras", Dict(sorted(spaces.items())))


class PackedField(Field):
    """A vector of bytes: each part in its own dtype, one after another in the space's order.

    `one` and `many` check each part and pack them, and `unpack` gives the structure back.
    """

    def __init__(self, name: str, space: Space[Any], float64: bool = False) -> None:
        describe_space(space)  # Refuses now what could not be saved later.
        self.parts = [Field(part_name(name, route), x, float64) for route, x in list_parts(space)]
        if not self.parts:
            raise ValueError(f"the {name} space is empty: {space}")
        ends = list(accumulate(part.nbytes for part in self.parts))
        self._spans = [slice(*span) for span in pairwise([0, *ends])]
        numbers = iter(range(len(ends)))
        self._nest = map_parts(lambda _: next(numbers), space)
        """Each part's index in `parts`, nested as the space is."""
        self.name, self.dtype, self.shape = name, np.dtype(np.uint8), (ends[-1],)
        self.nbytes = ends[-1]
        self.is_restricted = any(part.is_restricted for part in self.parts)

    def one(self, value: Any) -> np.ndarray:
        given = _split(self._nest, value, self.name, (tuple, list, np.ndarray))
        data = [part.to_bytes(part.one(x)) for part, x in zip(self.parts, given, strict=True)]
        return np.frombuffer(b"".join(data), np.uint8)

    def many(self, values: Any, leading: tuple[int, ...]) -> np.ndarray:
        # Only a tuple of arrays: a list or an array may well have an item for each step instead.
        given = _split(self._nest, values, self.name, (tuple,))
        packed = np.empty((*leading, self.nbytes), np.uint8)
        for part, span, x in zip(self.parts, self._spans, given, strict=True):
            held = np.ascontiguousarray(part.many(x, leading)).reshape(-1)
            packed[..., span] = held.view(np.uint8).reshape(*leading, part.nbytes)
        return packed

    def verify(self, values: np.ndarray) -> None:
        for part, array in zip(self.parts, self._arrays(values), strict=True):
            part.verify(array)

    def unpack(self, values: np.ndarray) -> Any:
        return map_parts(self._arrays(values).__getitem__, self._nest)

    def _arrays(self, values: np.ndarray) -> list[np.ndarray]:
        leading = values.shape[:-1]
        return [
            np.ndarray(leading + part.shape, part.dtype, values[..., span].copy())
            for part, span in zip(self.parts, self._spans, strict=True)
        ]


def _split(nest: Any, value: Any, name: str, sequences: tuple[type, ...]) -> list[Any]:
    """The parts of `value`, which must be nested as `nest` is."""
    if type(nest) is dict:
        if not (isinstance(value, dict | Mapping) and value.keys() == nest.keys()):
            found = f"the keys {list(value)}" if isinstance(value, Mapping) else f"{value!r:.60}"
            raise ValueError(f"{name} must be a dict with the keys {list(nest)}, not {found}")
        items: Any = nest.items()
    else:
        is_sequence = isinstance(value, sequences) and getattr(value, "ndim", 1) > 0
        if not is_sequence or len(value) != len(nest):
            raise ValueError(f"{name} must be a tuple of {len(nest)} parts, not {value!r:.60}")
        items = enumerate(nest)
    found_parts = []
    for key, item in items:
        if type(item) is int:
            found_parts.append(value[key])
        else:
            found_parts += _split(item, value[key], part_name(name, (key,)), sequences)
    return found_parts


class Step(NamedTuple):
    """A checked transition, in the form in which it is held."""

    obs: np.ndarray
    action: np.ndarray
    reward: float
    next_obs: np.ndarray
    terminated: bool
    truncated: bool
    stream: int
    error: float
    extras: np.ndarray | None


class StepFields:
    """The fields of one transition."""

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        extras: Mapping[str, Space[Any]] | None,
        float64: bool = False,
    ) -> None:
        self.float64 = float64
        self.obs = field_for("obs", observation_space, float64)
        self.next_obs = field_for("next_obs", observation_space, float64)
        self.action = Field("action", action_space)
        self.extras = extras_field(extras)

    def one_extras(self, extras: Any) -> Any:
        if self.extras is not None:
            return self.extras.one(extras)
        if extras is not None and (not isinstance(extras, Mapping) or extras):
            raise ValueError(
                "this memory has no extras: declare them, as in Memory(extras={name: space})"
            )
        return None

    def many(
        self,
        obs: Any,
        action: Any,
        reward: Any,
        next_obs: Any,
        terminated: Any,
        truncated: Any,
        stream: Any,
        error: Any,
        extras: Any,
    ) -> Iterator[Step]:
        """Check whole columns at once, and then give their rows."""
        rewards, ends, cuts = check_outcomes(reward, terminated, truncated)
        count = (len(rewards),)
        streams = np.full(count, stream) if np.isscalar(stream) else stream
        errors = np.full(count, UNKNOWN) if error is None else abs(_ERROR.many(error, count))
        rows = zip(
            self.obs.many(obs, count),
            self.action.many(action, count),
            rewards.tolist(),
            self.next_obs.many(next_obs, count),
            ends.tolist(),
            cuts.tolist(),
            _STREAM.many(streams, count).tolist(),
            errors.tolist(),
            self.extras.many(extras, count) if self.extras else repeat(self.one_extras(extras)),
            strict=False,
        )
        return map(Step._make, rows)
