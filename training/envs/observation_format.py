"""The form in which a run stores observations: checked, perhaps flattened, and with any mask."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.spaces import Dict, MultiBinary

from ...common.checks import whole
from ...common.flat import flatten_batch, unflatten_batch
from ...common.nested import LEGAL, batch_length, is_nested, list_parts, map_parts, part_name
from ...common.spaces import build_space, describe_space
from ...common.state import State
from ...memory.fields import Field
from .masks import KEY, check_mask, has_own_mask, own_masks

_NAME, _REST = "the observation", "observation"
_TO_NUMBERS = (
    "Turn it into arrays of one size with a gymnasium.ObservationWrapper in env.wrappers: pad a "
    "Sequence or a Graph to its largest size, beside a MultiBinary that marks the real entries, "
    "and number the words of a Text"
)


class ObservationFormat:
    """Turns a raw observation and its mask into a checked copy that lies in `space`.

    With a `mask_size`, a Dict gains the key `LEGAL`, and anything else goes into a Dict beside it.
    So does a Dict that has such a key of its own, which an agent would mistake for the mask.
    """

    def __init__(
        self, raw_space: Space[Any], flatten: bool, mask_size: int = 0, float64: bool = False
    ) -> None:
        self.raw_space, self.mask_size, self.float64 = raw_space, mask_size, float64
        self._observe = Observer(raw_space, flatten, float64)
        self.flattens, seen = self._observe.flattens, self._observe.space
        self.reads_own_mask = bool(mask_size) and has_own_mask(raw_space)
        self._nests = LEGAL in seen.spaces if isinstance(seen, Dict) else bool(mask_size)
        self.is_plain = not (self._nests or mask_size)
        self.space = seen
        if not self.is_plain:
            mask = MultiBinary(mask_size) if mask_size else None
            self.space = Dict(list(self.assemble(seen, mask).items()))

    def __call__(self, raw: Any, mask: Any = None) -> Any:
        seen = self._observe(raw)
        if self.is_plain:
            return seen
        if mask is None and self.reads_own_mask:
            one = map_parts(lambda _, part: np.array([part]), self.raw_space[KEY], raw[KEY])  # type: ignore[index]
            mask = own_masks({KEY: one}, self.mask_size)[0]
        return self.assemble(seen, check_mask(mask, self.mask_size) if self.mask_size else None)

    def with_masks(self, mask_size: int) -> "ObservationFormat":
        return ObservationFormat(self.raw_space, self.flattens, mask_size, self.float64)

    def assemble(self, seen: Any, legal: Any) -> Any:
        """The stored nest, from its parts: of spaces, of one observation or of a batch."""
        if self.is_plain:
            return seen
        nest = {_REST: seen} if self._nests else dict(seen.items())
        return nest | ({LEGAL: legal} if self.mask_size else {})

    def join(self, raw: Any, masks: np.ndarray | None = None) -> Any:
        """A batch of raw observations, as they are stored. Without masks, all is legal."""
        if masks is None and self.reads_own_mask:
            masks = own_masks(raw, self.mask_size)
        elif masks is None:
            masks = np.ones((batch_length(raw), self.mask_size), np.int8)
        return self.assemble(flatten_batch(self.raw_space, raw) if self.flattens else raw, masks)

    def split(self, stored: Any) -> tuple[Any, np.ndarray | None]:
        """The inverse of `join`."""
        seen, masks = stored, stored[LEGAL] if self.mask_size else None
        if not self.is_plain:
            seen = stored[_REST] if self._nests else {k: stored[k] for k in stored if k != LEGAL}
        return unflatten_batch(self.raw_space, seen) if self.flattens else seen, masks

    def conversions(self, mask_size: int) -> list[tuple[Space[Any], Callable[[Any], Any]]]:
        """Each form that another run may have stored, with the way from a batch of it to this."""
        forms = (
            ObservationFormat(self.raw_space, flat, n)
            for n in {0, mask_size}
            for flat in (False, True)
        )
        return [(form.space, partial(self._convert, form)) for form in forms]

    def state(self) -> State:
        return {
            "raw_observation_space": describe_space(self.raw_space),
            "flatten": self.flattens,
            "mask_size": self.mask_size,
            "float64": self.float64,
        }

    @classmethod
    def from_state(cls, state: State) -> "ObservationFormat":
        size = whole("mask_size", state["mask_size"], 0, 2**26)
        space = build_space(state["raw_observation_space"])
        return cls(space, state["flatten"], size, bool(state["float64"]))

    def _convert(self, other: "ObservationFormat", batch: Any) -> Any:
        return self.join(*other.split(batch))


class Observer:
    """Turns raw observations into copies that lie in `space`.

    With `flatten`, a Dict or a Tuple becomes one vector, as Gymnasium flattens it.
    """

    def __init__(self, raw_space: Space[Any], flatten: bool = False, float64: bool = False) -> None:
        _check_kinds(raw_space)
        self.raw_space, self.flattens = raw_space, flatten and is_nested(raw_space)
        self.space = spaces.flatten_space(raw_space) if self.flattens else raw_space
        fields = (Field(_name(route), part, float64) for route, part in list_parts(self.space))
        self._fields = map_parts(lambda _: next(fields), self.space)
        self._is_single = not is_nested(self.space)

    def __call__(self, raw: Any) -> Any:
        if self.flattens:
            try:
                raw = spaces.flatten(self.raw_space, raw)
            except (LookupError, TypeError) as error:
                raise ValueError(f"{_NAME} {raw!r:.80} is not in its space") from error
        return _copy(self._fields, raw) if self._is_single else _copy_parts(self._fields, raw, ())


def as_batch(observations: Sequence[Any]) -> Any:
    """Checked observations, with each part's values in one array."""
    if type(observations[0]) in (dict, tuple):
        return map_parts(lambda *values: np.array(values), *observations)
    return np.array(observations)


def _copy(field: Field, raw: Any) -> Any:
    try:
        checked = field.one(raw)
    except ValueError:
        if np.size(raw) != math.prod(field.shape) or np.squeeze(raw).ndim > 1:
            raise
        checked = field.one(np.reshape(raw, field.shape))  # Such as (n, 1) for (n,).
    # A copy, because many environments hand out one array and keep changing it.
    return checked if type(checked) is int else np.array(checked, field.dtype)


def _copy_parts(fields: Any, raw: Any, route: tuple[Any, ...]) -> Any:
    if type(fields) is dict:
        if not hasattr(raw, "keys"):
            raise ValueError(f"{_name(route)} must be a dict, not {raw!r:.80}")
        if missing := [key for key in fields if key not in raw]:
            raise ValueError(f"{_name(route)} has no {missing[0]!r}. Its keys are {list(raw)}")
        return {key: _copy_parts(x, raw[key], (*route, key)) for key, x in fields.items()}
    if type(fields) is tuple:
        is_sequence = isinstance(raw, tuple | list) or np.ndim(raw)
        if not is_sequence or len(raw) != len(fields):
            raise ValueError(f"{_name(route)} must be a tuple of {len(fields)}, not {raw!r:.80}")
        return tuple(_copy_parts(x, raw[i], (*route, i)) for i, x in enumerate(fields))
    return _copy(fields, raw)


def _name(route: tuple[Any, ...]) -> str:
    return part_name("obs", route) if route else _NAME


def _check_kinds(space: Space[Any]) -> None:
    """Refuses other kinds of space, however deep they lie."""
    faults: dict[Any, ValueError] = {}
    for key, part in space.items() if isinstance(space, Dict) else ():
        try:
            describe_space(part)
        except ValueError as error:
            faults[key] = error
    if faults and isinstance(space, Dict) and len(faults) < len(space):
        key, others = next(iter(faults)), ",".join(str(k) for k in space if k not in faults)
        wrapper = f"{{_target_:gymnasium.wrappers.FilterObservation,filter_keys:[{others}]}}"
        raise ValueError(
            f"in {_name((key,))}, {faults[key]!s:.120}. {_TO_NUMBERS}. Or leave it out: "
            f"'env.wrappers=[{wrapper}]'"
        )
    try:
        describe_space(space)
    except ValueError as error:
        raise ValueError(f"{error!s:.200}. {_TO_NUMBERS}") from error
