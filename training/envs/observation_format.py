"""The form in which a run stores observations: checked, perhaps flattened, and with any mask."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Dict, MultiBinary

from ...common.checks import whole
from ...common.flat import flatten_batch, unflatten_batch
from ...common.nested import LEGAL, batch_length, map_parts
from ...common.spaces import build_space, describe_space
from ...common.state import State
from .masks import KEY, check_mask, has_own_mask, own_masks
from .observer import Observer

_REST = "observation"


class Form:
    """Called with a raw observation and its mask, it gives a checked copy that lies in `space`.

    With a `mask_size`, a Dict gains the key `LEGAL`, and anything else goes into a Dict beside it.
    So does a Dict that has such a key of its own, which an agent would mistake for the mask.
    """

    def __init__(self, raw_space: Space[Any], flatten: bool, mask_size: int = 0) -> None:
        self.raw_space, self.mask_size = raw_space, mask_size
        self._observe = Observer(raw_space, flatten)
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
        forms = (Form(self.raw_space, flat, n) for n in {0, mask_size} for flat in (False, True))
        return [(form.space, partial(self._convert, form)) for form in forms]

    def state(self) -> State:
        return {
            "raw_observation_space": describe_space(self.raw_space),
            "flatten": self.flattens,
            "mask_size": self.mask_size,
        }

    @classmethod
    def from_state(cls, state: State) -> "Form":
        size = whole("mask_size", state.get("mask_size", 0), 0, 2**26)
        return cls(build_space(state["raw_observation_space"]), state.get("flatten", True), size)

    def _convert(self, other: "Form", batch: Any) -> Any:
        return self.join(*other.split(batch))
